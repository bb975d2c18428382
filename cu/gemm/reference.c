/* A product is fast on a CPU for the same reason as on a GPU: each value that is loaded is used many times. A panel of
 * b is copied to where the cache keeps it, and a tile of sums stays in registers while the panel streams past. */
#include "cu/gemm/reference.h"

#include "cu/epilogue/epilogue.h"
#include "cu/gemm/gemm.h"
#include "cu/launch.h"
#include "cu/reference.h"
#include "cu/update.h"

/* Twelve sums, two vectors of b and one value of a fit the sixteen registers of AVX2. */
enum { TILE_ROWS = 6, TILE_VECTORS = 2, PANEL_DEPTH = 256 };

/* How many of the weights' rows a reference holds in fp32 at once. */
enum { STRIP = 96 };

typedef float Lanes __attribute__((vector_size(VECTOR * sizeof(float)), aligned(sizeof(float)), may_alias));

typedef struct {
    _Alignas(64) Lanes b[PANEL_DEPTH][TILE_VECTORS];
    int64_t first_k, depth, first_column;
} Panel;

/* Inlining gives `vectors` a constant value, and compiles the code anew for the caller's instruction set. */
#define INLINED static inline __attribute__((always_inline))

INLINED void add_tile(const Product *product, const Panel *panel, int64_t first_row, int vectors) {
    int64_t rows = smaller(TILE_ROWS, product->rows.count - first_row);
    const float *a[TILE_ROWS];
    Lanes sums[TILE_ROWS][TILE_VECTORS];
    for (int i = 0; i < TILE_ROWS; i++) {
        a[i] = product->a + product->rows.offsets[first_row + smaller(i, rows - 1)];
        for (int j = 0; j < vectors; j++) sums[i][j] = (Lanes){0};
    }
    const int64_t *offsets = product->depth.offsets + panel->first_k;
    for (int64_t k = 0; k < panel->depth; k++)
        for (int i = 0; i < TILE_ROWS; i++)
            for (int j = 0; j < vectors; j++) sums[i][j] += a[i][offsets[k]] * panel->b[k][j];
    float *out = product->out + first_row * product->out_pitch + panel->first_column;
    for (int i = 0; i < TILE_ROWS; i++)
        for (int j = 0; j < vectors; j++)
            if (i < rows) ((Lanes *)(out + i * product->out_pitch))[j] += sums[i][j];
}

INLINED void add_panel(const Product *product, Panel *panel, int vectors) {
    for (int64_t k = 0; k < panel->depth; k++)
        reference_load((float *)panel->b[k], product->b, product->b_precision,
                       (panel->first_k + k) * product->b_pitch + panel->first_column, (int64_t)vectors * VECTOR);
    for (int64_t row = 0; row < product->rows.count; row += TILE_ROWS) add_tile(product, panel, row, vectors);
}

INLINED void add_panels(const Product *product) {
    const int64_t width = (int64_t)TILE_VECTORS * VECTOR;
    Panel panel;
    for (panel.first_k = 0; panel.first_k < product->depth.count; panel.first_k += PANEL_DEPTH) {
        panel.depth = smaller(PANEL_DEPTH, product->depth.count - panel.first_k);
        for (panel.first_column = 0; panel.first_column + width <= product->columns; panel.first_column += width)
            add_panel(product, &panel, TILE_VECTORS);
        if (panel.first_column < product->columns) add_panel(product, &panel, 1);
    }
}

#ifdef __x86_64__
__attribute__((target("avx2,fma"))) static void add_panels_avx2(const Product *product) { add_panels(product); }

void product_add(const Product *product) {
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) add_panels_avx2(product);
    else add_panels(product);
}
#else
void product_add(const Product *product) { add_panels(product); }
#endif

Axis axis_strided(int64_t count, int64_t stride) {
    Axis axis = {reference_alloc(count, sizeof(int64_t)), count};
    for (int64_t i = 0; i < count; i++) axis.offsets[i] = i * stride;
    return axis;
}

static float *widen(const void *matrix, Precision precision, int64_t count) {
    float *values = reference_alloc(count, sizeof(float));
    reference_load(values, matrix, precision, 0, count);
    return values;
}

/* For a b that is stored [column][k]: turns it over, one strip of columns at a time. */
static void product_add_turned(const Product *whole) {
    int64_t depth = whole->depth.count;
    float *turned = reference_alloc(depth * STRIP, sizeof(float));
    Product strip = *whole;
    strip.b = turned, strip.b_precision = PRECISION_FP32, strip.b_pitch = STRIP;
    for (int64_t first = 0; first < whole->columns; first += STRIP) {
        strip.columns = smaller(STRIP, whole->columns - first);
        strip.out = whole->out + first;
        for (int64_t k = 0; k < depth; k++)
            for (int64_t j = 0; j < strip.columns; j++)
                turned[k * STRIP + j] = reference_value_at(whole->b, whole->b_precision, (first + j) * depth + k);
        product_add(&strip);
    }
    free(turned);
}

typedef struct {
    const float *values;
    Shape shape;
} Result;

static void result_image(const void *context, int image, float *values) {
    const Result *result = context;
    reference_load_image(values, result->values, PRECISION_FP32, result->shape, image);
}

void gemm_reference(const void *args) {
    const GemmArgs *gemm = args;
    Precision precision = gemm->epilogue.precision;
    float *a = reference_alloc((int64_t)gemm->m * gemm->k, sizeof(float));
    for (int64_t row = 0, head_k = gemm->k - gemm->tail_k; row < gemm->m; row++) {
        reference_load(a + row * gemm->k, gemm->a, precision, row * head_k, head_k);
        if (gemm->tail)
            reference_load(a + row * gemm->k + head_k, gemm->tail, precision, row * gemm->tail_k, gemm->tail_k);
    }
    Product product = {.a = a,
                       .rows = axis_strided(gemm->m, gemm->k),
                       .depth = axis_strided(gemm->k, 1),
                       .b = gemm->b,
                       .b_precision = precision,
                       .out = reference_alloc((int64_t)gemm->m * gemm->n, sizeof(float)),
                       .columns = gemm->n,
                       .b_pitch = gemm->n,
                       .out_pitch = gemm->n};
    if (gemm->b_transposed) product_add(&product);
    else product_add_turned(&product);
    epilogue_run(&gemm->epilogue, result_image, &(Result){product.out, gemm->epilogue.shape});
    free(product.out), free(product.depth.offsets), free(product.rows.offsets), free(a);
}

/* The same run of parameters, from number `first` on. */
static Update update_from(Update update, int64_t first) {
    update.weights += first;
    if (update.rounded) update.rounded += first;
    if (update.velocity) update.velocity += first;
    if (update.variance) update.variance += first;
    if (update.average) update.average += first;
    return update;
}

void outer_reference(const void *args) {
    const OuterArgs *outer = args;
    float *a = widen(outer->a, outer->precision, (int64_t)outer->k * outer->m);
    Product strip = {.rows = axis_strided(STRIP, 1),
                     .depth = axis_strided(outer->k, outer->m),
                     .b = outer->b,
                     .b_precision = outer->precision,
                     .out = reference_alloc((int64_t)STRIP * outer->n, sizeof(float)),
                     .columns = outer->n,
                     .b_pitch = outer->n,
                     .out_pitch = outer->n};
    for (int64_t row = 0; row < outer->m; row += STRIP) {
        strip.a = a + row;
        strip.rows.count = smaller(STRIP, outer->m - row);
        int64_t first = row * outer->n, count = strip.rows.count * outer->n;
        memset(strip.out, 0, (size_t)count * sizeof(float));
        product_add(&strip);
        if (outer->out) reference_store(outer->out, PRECISION_FP32, first, count, strip.out);
        else update_reference(&(UpdateArgs){strip.out, count, update_from(outer->update, first)});
    }
    free(strip.out), free(strip.depth.offsets), free(strip.rows.offsets), free(a);
}
