#include "cu/dropout.h"

#include "cu/epilogue/epilogue.h"
#include "cu/reference.h"

static void dropout_image(const void *context, int image, float *values) {
    const DropoutArgs *dropout = context;
    DropoutRule rule = dropout_rule(dropout);
    int64_t vectors = values_per_image(dropout->epilogue.shape) / VECTOR;
    reference_load_image(values, dropout->in, dropout->epilogue.precision, dropout->epilogue.shape, image);
    for (int64_t i = 0; i < vectors; i++) dropout_vector(&rule, image * vectors + i, values + i * VECTOR);
}

void dropout_reference(const void *args) { epilogue_run(&((const DropoutArgs *)args)->epilogue, dropout_image, args); }

void dropout_launch(LaunchList *list, const DropoutArgs *args) {
    const Epilogue *epilogue = &args->epilogue;
    if (list->target.tier != TIER_CPU) {
        epilogue_stream(list, (StreamKernel){"cu/dropout.cu", "dropout", args, sizeof *args, .epilogue = epilogue});
        return;
    }
    Launch *reference = launch_reference(list, "dropout", dropout_reference, args, sizeof *args);
    reference->flops = (double)shape_values(epilogue->shape);
    reference->bytes = reference->flops * precision_bytes(epilogue->precision) + epilogue_bytes(epilogue);
}
