/* Attention on the CPU: one head at a time, and in it one query at a time. */
#include "cu/attention/attention.h"

#include "cu/reference.h"

#include <math.h>

/* One head of one image, as [tokens][head_size] arrays whose rows lie `pitch` apart. */
typedef struct {
    float *queries, *keys, *values;
    int64_t pitch;
} Head;

static Head head_of(float *qkv, Attention attention, int head) {
    int64_t width = (int64_t)attention.heads * attention.head_size;
    float *queries = qkv + (int64_t)head * attention.head_size;
    return (Head){queries, queries + width, queries + 2 * width, 3 * width};
}

/* Several running sums let the compiler use vector instructions. */
static float dot(const float *a, const float *b, int count) {
    float sums[VECTOR] = {0}, sum = 0;
    for (int first = 0; first < count; first += VECTOR)
        for (int i = 0; i < VECTOR; i++) sums[i] += a[first + i] * b[first + i];
    for (int i = 0; i < VECTOR; i++) sum += sums[i];
    return sum;
}

static void add_scaled(float *restrict to, float factor, const float *restrict from, int count) {
    for (int i = 0; i < count; i++) to[i] += factor * from[i];
}

/* The score, as an exponent of two. */
static float score(Attention attention, Head head, int query, int key) {
    return attention.scale * LOG2_E *
           dot(head.queries + query * head.pitch, head.keys + key * head.pitch, attention.head_size);
}

/* Returns the query's log sum. `weights` is working memory for one value a token. */
static float attend(Attention attention, Head head, int query, float *weights, float *y) {
    float largest = -INFINITY, sum = 0;
    for (int key = 0; key < attention.tokens; key++)
        largest = fmaxf(largest, weights[key] = score(attention, head, query, key));
    for (int key = 0; key < attention.tokens; key++) sum += weights[key] = exp2f(weights[key] - largest);
    for (int key = 0; key < attention.tokens; key++)
        add_scaled(y, weights[key] / sum, head.values + key * head.pitch, attention.head_size);
    return largest + log2f(sum);
}

static float *load_image(const void *tensor, Precision precision, int64_t count, int image) {
    float *values = reference_alloc(count, sizeof *values);
    reference_load(values, tensor, precision, image * count, count);
    return values;
}

static void forward_image(const void *context, int image, float *y) {
    const AttentionArgs *args = context;
    Attention attention = args->attention;
    int64_t width = (int64_t)attention.heads * attention.head_size, count = attention.tokens * width;
    float *qkv = load_image(args->qkv, args->epilogue.precision, 3 * count, image);
    float *weights = reference_alloc(attention.tokens, sizeof *weights);
    memset(y, 0, (size_t)count * sizeof *y);
    for (int64_t head = 0; head < attention.heads; head++)
        for (int query = 0; query < attention.tokens; query++) {
            float log_sum = attend(attention, head_of(qkv, attention, (int)head), query, weights,
                                   y + query * width + head * attention.head_size);
            if (args->log_sums)
                args->log_sums[((int64_t)image * attention.heads + head) * attention.tokens + query] = log_sum;
        }
    free(weights), free(qkv);
}

/* Adds what one query contributes to the gradients. */
static void attend_backward(Attention attention, Head head, Head gradients, int query, float log_sum, const float *y,
                            const float *dy) {
    int size = attention.head_size;
    float delta = dot(y, dy, size);
    for (int key = 0; key < attention.tokens; key++) {
        int64_t at_key = key * head.pitch, at_query = query * head.pitch;
        float weight = exp2f(score(attention, head, query, key) - log_sum);
        float ds = attention.scale * weight * (dot(dy, head.values + at_key, size) - delta);
        add_scaled(gradients.queries + at_query, ds, head.keys + at_key, size);
        add_scaled(gradients.keys + at_key, ds, head.queries + at_query, size);
        add_scaled(gradients.values + at_key, weight, dy, size);
    }
}

static void backward_image(const void *context, int image, float *gradient) {
    const AttentionGradientArgs *args = context;
    Attention attention = args->attention;
    Precision precision = args->epilogue.precision;
    int64_t width = (int64_t)attention.heads * attention.head_size, count = attention.tokens * width;
    float *qkv = load_image(args->qkv, precision, 3 * count, image);
    float *y = load_image(args->y, precision, count, image), *dy = load_image(args->dy, precision, count, image);
    const float *log_sum = args->log_sums + (int64_t)image * attention.heads * attention.tokens;
    memset(gradient, 0, 3 * (size_t)count * sizeof *gradient);
    for (int head = 0; head < attention.heads; head++)
        for (int query = 0; query < attention.tokens; query++) {
            int64_t at = query * width + (int64_t)head * attention.head_size;
            attend_backward(attention, head_of(qkv, attention, head), head_of(gradient, attention, head), query,
                            *log_sum++, y + at, dy + at);
        }
    free(dy), free(y), free(qkv);
}

void attention_forward_reference(const void *args) {
    epilogue_run(&((const AttentionArgs *)args)->epilogue, forward_image, args);
}

void attention_backward_reference(const void *args) {
    epilogue_run(&((const AttentionGradientArgs *)args)->epilogue, backward_image, args);
}
