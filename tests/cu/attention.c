#include "cu/attention/attention.h"
#include "tests/cu/harness.h"
#include "tests/cu/naive.h"
#include "tests/shim/families.h"

typedef struct {
    Attention attention; /* a large scale makes a few keys take nearly all the weight */
    const char *forward, *backward;
} AttentionCase;

static const AttentionCase cases[] = {
    {{1, 69, 1, 24, 0.5F}, "", "sums"},
    {{2, 1, 2, 8, 0.35F}, "unkept", ""},
    {{3, 17, 3, 16, 4}, "add sums short", "sums short"},
    {{2, 50, 2, 64, 0.125F}, "", "add"},
    {{1, 64, 2, 32, 1}, "", ""},
    {{1, 197, 2, 64, 0.5F}, "", "sums"},
    {{1, 257, 1, 64, 0.125F}, "unkept", ""},
    {{2, 160, 1, 48, 0.25F}, "", ""},
    {{1, 110, 2, 80, 0.25F}, "sums", "sums"},
    {{1, 70, 1, 128, 0.2F}, "", ""},
    {{1, 33, 3, 72, 0.12F}, "", ""},
    {{30, 197, 6, 64, 0.3F}, "", "sums"},
    {{9, 577, 3, 64, 0.125F}, "", ""},
    {{1, 1370, 2, 64, 0.5F}, "", ""},
};

static Shape parts_shape(Attention attention, int parts) {
    return (Shape){attention.images, 1, attention.tokens, parts * attention.heads * attention.head_size};
}

static int64_t query_count(Attention attention) {
    return (int64_t)attention.images * attention.heads * attention.tokens;
}

/* TrialTensor cores take the weights in bf16 too, so a result is rounded more than once. */
static double tolerance(const Trial *trial) { return 4 * trial_rounding(trial); }

static void *take_qkv(Trial *trial, Attention attention, const char *words) {
    trial_name(trial, "%dx%d, %d heads of %d: %s", attention.images, attention.tokens, attention.heads,
               attention.head_size, words);
    return trial_input(trial, "qkv", parts_shape(attention, 3), parts_shape(attention, 3).c);
}

static void lay_out_forward(Trial *trial, int index) {
    const AttentionCase *row = &cases[index];
    AttentionArgs args = {take_qkv(trial, row->attention, row->forward), .attention = row->attention};
    if (!has_word(row->forward, "unkept"))
        args.log_sums = trial_output(trial, "log sums", VALUE_FP32, query_count(row->attention), 1e-5);
    args.epilogue = trial_epilogue(trial, parts_shape(row->attention, 1), row->forward, tolerance(trial));
    attention_forward_launch(trial_launches(trial), &args);
}

/* y and the log sums are those of the forward pass. */
static void lay_out_backward(Trial *trial, int index) {
    const AttentionCase *row = &cases[index];
    Shape shape = parts_shape(row->attention, 1);
    AttentionArgs forward = {.attention = row->attention, .epilogue = {shape, .precision = trial->precision}};
    AttentionGradientArgs args = {take_qkv(trial, row->attention, row->backward), .attention = row->attention};
    if (trial->block) forward.qkv = trial_contents(trial);
    args.y = trial_tensor(trial, "y", trial_type(trial), shape_values(shape), NULL);
    if (trial->block) forward.epilogue.out = trial_contents(trial);
    args.log_sums = trial_tensor(trial, "log sums", VALUE_FP32, query_count(row->attention), NULL);
    if (trial->block) forward.log_sums = (float *)trial_contents(trial), attention_forward_reference(&forward);
    args.dy = trial_input(trial, "dy", shape, shape.c);
    args.epilogue = trial_epilogue(trial, parts_shape(row->attention, 3), row->backward, tolerance(trial));
    attention_backward_launch(trial_launches(trial), &args);
}

/* One query of one head, by its number among the log sums. */
typedef struct {
    Attention attention;
    const void *qkv;
    Precision precision;
    int image, head, token;
} Query;

static Query query_at(Attention attention, const void *qkv, Precision precision, int index) {
    int head = index / attention.tokens;
    return (Query){attention, qkv, precision, head / attention.heads, head % attention.heads, index % attention.tokens};
}

static int64_t place(Query query, int parts, int part, int token, int i) {
    int c = (part * query.attention.heads + query.head) * query.attention.head_size + i;
    return flat(parts_shape(query.attention, parts), (Index){query.image, 0, token, c});
}

static double input(Query query, int part, int token, int i) {
    return reference_value_at(query.qkv, query.precision, place(query, 3, part, token, i));
}

static double exponential(Query query, int key) {
    double score = 0;
    for (int i = 0; i < query.attention.head_size; i++)
        score += input(query, 0, query.token, i) * input(query, 1, key, i);
    return exp(query.attention.scale * score);
}

static double denominator(Query query) {
    double sum = 0;
    for (int key = 0; key < query.attention.tokens; key++) sum += exponential(query, key);
    return sum;
}

static void naive_forward(const void *arguments) {
    const AttentionArgs *args = arguments;
    double *y = naive_values(&args->epilogue);
    for (int index = 0; index < query_count(args->attention); index++) {
        Query query = query_at(args->attention, args->qkv, args->epilogue.precision, index);
        double sum = denominator(query);
        if (args->log_sums) args->log_sums[index] = (float)log2(sum);
        for (int key = 0; key < args->attention.tokens; key++) {
            double weight = exponential(query, key) / sum;
            for (int i = 0; i < args->attention.head_size; i++)
                y[place(query, 1, 0, query.token, i)] += weight * input(query, 2, key, i);
        }
    }
    naive_epilogue(&args->epilogue, y);
}

static double dy_at(const AttentionGradientArgs *args, Query query, int i) {
    return reference_value_at(args->dy, query.precision, place(query, 1, 0, query.token, i));
}

static double weight_gradient(const AttentionGradientArgs *args, Query query, int key) {
    double sum = 0;
    for (int i = 0; i < args->attention.head_size; i++) sum += dy_at(args, query, i) * input(query, 2, key, i);
    return sum;
}

/* By the chain rule through the softmax, with neither y nor the log sums. */
static void naive_backward(const void *arguments) {
    const AttentionGradientArgs *args = arguments;
    double *gradient = naive_values(&args->epilogue);
    for (int index = 0; index < query_count(args->attention); index++) {
        Query query = query_at(args->attention, args->qkv, args->epilogue.precision, index);
        double sum = denominator(query), mean = 0;
        for (int key = 0; key < args->attention.tokens; key++)
            mean += exponential(query, key) / sum * weight_gradient(args, query, key);
        for (int key = 0; key < args->attention.tokens; key++) {
            double weight = exponential(query, key) / sum;
            double ds = args->attention.scale * weight * (weight_gradient(args, query, key) - mean);
            for (int i = 0; i < args->attention.head_size; i++) {
                gradient[place(query, 3, 0, query.token, i)] += ds * input(query, 1, key, i);
                gradient[place(query, 3, 1, key, i)] += ds * input(query, 0, query.token, i);
                gradient[place(query, 3, 2, key, i)] += weight * dy_at(args, query, i);
            }
        }
    }
    naive_epilogue(&args->epilogue, gradient);
}

static const Family attention_forward_family = {"attention_forward", COUNT_OF(cases), lay_out_forward, naive_forward};
static const Family attention_backward_family = {"attention_backward", COUNT_OF(cases), lay_out_backward,
                                                 naive_backward};

/* Here even the hopper tier's products take a fiber's turn for every few values. */
#define ATTENTION_TESTS(family)                                                                                        \
    MATRIX_FAMILY_TESTS(family)                                                                                        \
    SHIM_PORTABLE(family)                                                                                              \
    SHIM_TESTS(family, mma, TIER_MMA)                                                                                  \
    TEST(family##_hopper_branches_in_shim) {                                                                           \
        check_branches_in_shim(&family##_family, (Target){TIER_HOPPER, .sm_count = 2}, 3e7);                           \
    }                                                                                                                  \
    SLOW_TEST(family##_hopper_small_cases_in_shim) {                                                                   \
        check_in_shim(&family##_family, (Target){TIER_HOPPER, .sm_count = 1}, 6e7);                                    \
        check_in_shim(&family##_family, (Target){TIER_HOPPER, .sm_count = 3}, 6e7);                                    \
    }

ATTENTION_TESTS(attention_forward)
ATTENTION_TESTS(attention_backward)
