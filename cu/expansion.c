#include "cu/expansion.h"

#include "cu/reference.h"

static double weight(const ExpansionArgs *args, int64_t output, int64_t input) {
    return reference_value_at(args->weights, args->precision, output * args->inputs + input);
}

static void store(const ExpansionArgs *args, void *tensor, int64_t index, double value) {
    reference_store(tensor, args->precision, index, 1, &(float){(float)value});
}

static void statistics_reference(const void *untyped) {
    const ExpansionArgs *args = untyped;
    int64_t inputs = args->inputs;
    for (int64_t c = 0; c < args->outputs; c++) {
        double sum = 0, squares = 0;
        for (int64_t k = 0; k < inputs; k++) {
            double y_x = 0;
            for (int64_t j = 0; j < inputs; j++) y_x += weight(args, c, j) * args->x_x[j * inputs + k];
            args->y_x[c * inputs + k] = (float)y_x;
            sum += weight(args, c, k) * args->x_sums[k], squares += weight(args, c, k) * y_x;
        }
        args->sums[c] = (float)sum, args->squares[c] = (float)squares;
    }
}

static void products_reference(const void *untyped) {
    const ExpansionArgs *args = untyped;
    for (int64_t c = 0; c < args->outputs; c++) {
        double sum = 0;
        for (int64_t k = 0; k < args->inputs; k++) sum += weight(args, c, k) * args->g_x[c * args->inputs + k];
        args->products[c] = (float)sum;
    }
}

static void weights_reference(const void *untyped) {
    const ExpansionArgs *args = untyped;
    int64_t inputs = args->inputs;
    for (int64_t i = 0; i < args->outputs * inputs; i++) {
        int64_t c = i / inputs, k = i % inputs;
        args->gradient[i] = (float)((double)args->a[c] * args->g_x[i] + (double)args->b[c] * args->y_x[i] +
                                    (double)args->offsets[c] * args->x_sums[k]);
        store(args, args->dx_weights, i, args->a[c] * weight(args, c, k));
    }
    for (int64_t i = 0; i < (inputs + 1) * inputs; i++) { /* the bias is one more row */
        int64_t row = i / inputs, k = i % inputs;
        double sum = 0;
        for (int64_t c = 0; c < args->outputs; c++)
            sum += (row < inputs ? args->b[c] * weight(args, c, row) : args->offsets[c]) * weight(args, c, k);
        if (row < inputs) store(args, args->dx_weights, args->outputs * inputs + i, sum);
        else args->bias[k] = (float)sum;
    }
}

enum { WARP = 32 };

static void plan(LaunchList *list, const char *entry, void (*reference)(const void *), const ExpansionArgs *args,
                 int64_t blocks, int32_t threads) {
    if (list->target.tier == TIER_CPU) {
        launch_reference(list, entry, reference, args, sizeof *args)->bytes =
            2.0 * args->outputs * args->inputs * sizeof(float);
        return;
    }
    Launch *launch = launch_kernel(list, "cu/expansion.cu", entry, args, sizeof *args);
    launch->grid[0] = (uint32_t)blocks;
    launch->threads = (uint32_t)threads;
    DEFINES(launch, {"BF16", args->precision == PRECISION_BF16}, {"THREADS", threads}, {"OUTPUTS", args->outputs},
            {"INPUTS", args->inputs});
}

void expansion_statistics_launch(LaunchList *list, const ExpansionArgs *args) {
    plan(list, "expansion_statistics", statistics_reference, args, args->outputs / VECTOR, VECTOR * WARP);
}

void expansion_products_launch(LaunchList *list, const ExpansionArgs *args) {
    plan(list, "expansion_products", products_reference, args, args->outputs / VECTOR, VECTOR * WARP);
}

void expansion_weights_launch(LaunchList *list, const ExpansionArgs *args) {
    enum { THREADS = 512 };
    int64_t row_vectors = args->inputs / VECTOR;
    plan(list, "expansion_weights", weights_reference, args,
         divide_up((args->inputs + 1) * row_vectors, WARP) + divide_up(args->outputs * row_vectors, THREADS), THREADS);
}
