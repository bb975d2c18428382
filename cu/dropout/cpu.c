#include "cu/dropout/cpu.h"

#include "cu/cpu.h"
#include "cu/dropout/formulas.h"
#include "cu/epilogue/cpu.h"

static void dropout_image(const void *context, int image, float *values) {
    const DropoutArgs *dropout = context;
    DropoutRule rule = dropout_rule(dropout);
    int64_t vectors = values_per_image(dropout->epilogue.shape) / VECTOR;
    twin_load_image(values, dropout->in, dropout->epilogue.precision, dropout->epilogue.shape, image);
    for (int64_t i = 0; i < vectors; i++) dropout_vector(&rule, image * vectors + i, values + i * VECTOR);
}

void dropout_twin(const void *args) { epilogue_run(&((const DropoutArgs *)args)->epilogue, dropout_image, args); }
