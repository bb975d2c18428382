#include "cu/prologue.h"

#include "cu/reference.h"

int32_t prologue_code(const Prologue *prologue) {
    if (!prologue->scales) return 0;
    return PROLOGUE_AFFINE | (prologue->partner ? PROLOGUE_PARTNER : 0) | (prologue->gates ? PROLOGUE_GATES : 0) |
           (prologue->step ? PROLOGUE_STEP : 0) | PROLOGUE_FUNCTION * (int32_t)prologue->function;
}

double prologue_bytes(const Prologue *prologue, Shape shape, Precision precision) {
    return (double)shape_values(shape) * precision_bytes(precision) * (prologue->partner ? 2 : 1);
}

void prologue_load_image(float *to, const void *tensor, const Prologue *prologue, Precision precision, Shape shape,
                         int image) {
    int64_t pixels = (int64_t)shape.h * shape.w, pitch = prologue->pitch ? prologue->pitch : shape.c;
    if (!prologue->scales) {
        reference_load_image(to, tensor, precision, shape, image);
        return;
    }
    const float *scales = prologue->scales, *shifts = prologue->shifts, *partner_scales = prologue->partner_scales;
    bool filler = prologue->step && image >= prologue->step->samples;
    for (int64_t pixel = image * pixels; pixel < (image + 1) * pixels; pixel++, to += shape.c) {
        reference_load(to, tensor, precision, pixel * pitch, shape.c);
        for (int c = 0; c < shape.c; c++) {
            float value = to[c] * scales[c] + shifts[c];
            if (prologue->partner)
                value += reference_value_at(prologue->partner, precision, pixel * shape.c + c) * partner_scales[c];
            value = function_value(prologue->function, value);
            if (prologue->gates) value *= reference_value_at(prologue->gates, precision, (int64_t)image * shape.c + c);
            to[c] = filler ? 0 : value;
        }
    }
}

static void source_image(const void *context, int image, float *values) {
    const PrologueArgs *args = context;
    prologue_load_image(values, args->in, &args->prologue, args->epilogue.precision, args->epilogue.shape, image);
}

void prologue_reference(const void *args) { epilogue_run(&((const PrologueArgs *)args)->epilogue, source_image, args); }

void prologue_launch(LaunchList *list, const PrologueArgs *args) {
    const Epilogue *epilogue = &args->epilogue;
    if (list->target.tier == TIER_CPU) {
        launch_reference(list, "prologue", prologue_reference, args, sizeof *args)->bytes =
            prologue_bytes(&args->prologue, epilogue->shape, epilogue->precision) + epilogue_bytes(epilogue);
        return;
    }
    const Define defines[] = {
        {"PROLOGUE", prologue_code(&args->prologue)}, {"IMAGE_PIXELS", epilogue->shape.h * epilogue->shape.w}, {0}};
    epilogue_stream(list,
                    (StreamKernel){"cu/prologue.cu", "prologue", args, sizeof *args, epilogue, .defines = defines});
}
