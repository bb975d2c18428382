#include "cu/dropout/launch.h"

#include "cu/dropout/cpu.h"
#include "cu/epilogue/launch.h"

void dropout_launch(LaunchList *list, const DropoutArgs *args) {
    const Epilogue *epilogue = &args->epilogue;
    if (list->target.tier != TIER_CPU) {
        epilogue_stream(list,
                        (StreamKernel){"cu/dropout/portable.cu", "dropout", args, sizeof *args, .epilogue = epilogue});
        return;
    }
    Launch *twin = launch_twin(list, "dropout", dropout_twin, args, sizeof *args);
    twin->flops = (double)shape_values(epilogue->shape);
    twin->bytes = twin->flops * precision_bytes(epilogue->precision) + epilogue_bytes(epilogue);
}
