/* `init=whiten`: a first convolution whose outputs are uncorrelated and of equal size on the training images.
 *
 * Take the second moment of all patches under the filter. Each of its eigenvectors, divided by the root of its
 * eigenvalue, is a filter. The negatives of those are as many more, so that the activation after it loses nothing. */
#include "base/heap.h"
#include "base/parallel.h"
#include "data/split.h"
#include "nn/snapshot.h"

#include <math.h>

/* About a thousand CIFAR images. The damping keeps directions that hardly vary from being blown up. */
enum { SAMPLED_PIXELS = 1 << 20, GROUPS = 16, MOST_SWEEPS = 50 };
static const double DAMPING = 5e-4;

typedef struct {
    const Split *split;
    const Normalization *normalization;
    Extent window;
    int size; /* of a patch, in PyTorch's order: channel, row, column */
    int32_t images;
    double *moments; /* [GROUPS][size][size], of which only the lower triangles */
    int64_t patches[GROUPS];
} Sample;

static void add_patches(const Sample *sample, const uint8_t *pixels, Extent extent, float *patch, double *moment) {
    int32_t channels = sample->split->shape.c;
    for (int32_t top = 0; top + sample->window.h <= extent.h; top++)
        for (int32_t left = 0; left + sample->window.w <= extent.w; left++) {
            float *next = patch;
            for (int32_t c = 0; c < channels; c++) {
                int own = channels <= NORMALIZED_CHANNELS ? c : 0;
                float mean = sample->normalization->mean[own], scale = 1 / sample->normalization->std[own];
                for (int32_t y = top; y < top + sample->window.h; y++)
                    for (int32_t x = left; x < left + sample->window.w; x++)
                        *next++ =
                            ((float)pixels[((size_t)y * extent.w + x) * channels + c] * (1.0F / 255) - mean) * scale;
            }
            for (int i = 0; i < sample->size; i++)
                for (int j = 0; j <= i; j++) moment[i * sample->size + j] += patch[i] * patch[j];
        }
}

/* An image that does not decode is left out here. Training names it. */
static void add_group(int group, void *shared) {
    Sample *sample = shared;
    const Split *split = sample->split;
    uint8_t *fetched = NEW(uint8_t, (size_t)split->slot_bytes);
    float *patch = NEW(float, (size_t)sample->size);
    for (int64_t i = group; i < sample->images; i += GROUPS) {
        int32_t index = (int32_t)(i * split->stored / sample->images);
        Extent extent = split->extents ? split->extents[index] : (Extent){split->shape.h, split->shape.w};
        Error ignored;
        if (!split->slots && !split_fetch(split, index, fetched, &extent, &ignored)) continue;
        const uint8_t *pixels = split->slots ? split->slots + (size_t)index * split->slot_bytes : fetched;
        add_patches(sample, pixels, extent, patch, sample->moments + (size_t)group * sample->size * sample->size);
        sample->patches[group] +=
            larger(extent.h - sample->window.h + 1, 0) * larger(extent.w - sample->window.w + 1, 0);
    }
    free(patch);
    free(fetched);
}

/* [size][size], for free(). The groups are added in order, so the result does not depend on the cores. */
static double *second_moment(Sample *sample) {
    int size = sample->size;
    sample->moments = NEW(double, (size_t)GROUPS *size *size);
    parallel_for(GROUPS, add_group, sample);
    int64_t patches = 0;
    for (int group = 0; group < GROUPS; group++) patches += sample->patches[group];
    double *moment = NEW(double, (size_t)size *size);
    for (int i = 0; i < size; i++)
        for (int j = 0; j <= i; j++) {
            for (int group = 0; group < GROUPS; group++)
                moment[i * size + j] += sample->moments[(group * size + i) * size + j];
            moment[j * size + i] = moment[i * size + j] /= (double)larger(patches, 1);
        }
    free(sample->moments);
    return moment;
}

/* Turns two lines of a matrix into each other: rows with a `step` of 1, columns with a step of `size`. */
static void rotate(double *a, double *b, int size, int step, double angle) {
    double cosine = cos(angle), sine = sin(angle);
    for (int i = 0; i < size * step; i += step) {
        double first = a[i];
        a[i] = cosine * first - sine * b[i];
        b[i] = sine * first + cosine * b[i];
    }
}

/* Jacobi's method. It leaves the eigenvalues on the matrix's diagonal, and returns the eigenvectors as rows. */
static double *diagonalize(double *matrix, int size) {
    double *vectors = NEW(double, (size_t)size *size);
    for (int i = 0; i < size; i++) vectors[i * size + i] = 1;
    bool turned = true;
    for (int sweep = 0; turned && sweep < MOST_SWEEPS; sweep++) {
        turned = false;
        for (ptrdiff_t p = 0; p < size; p++)
            for (ptrdiff_t q = p + 1; q < size; q++) {
                double across = matrix[p * size + q];
                if (fabs(across) < 1e-9 * DAMPING) continue;
                double angle = atan(2 * across / (matrix[q * size + q] - matrix[p * size + p])) / 2;
                rotate(matrix + p * size, matrix + q * size, size, 1, angle);
                rotate(matrix + p, matrix + q, size, size, angle);
                rotate(vectors + p * size, vectors + q * size, size, 1, angle);
                turned = true;
            }
    }
    return vectors;
}

static void whiten(Snapshot *snapshot, int parameter, const Split *split, const Normalization *normalization) {
    const Parameter *weight = &snapshot->model->parameters[parameter];
    int size = weight->channels * weight->pixels;
    int64_t images = smaller(split->stored, divide_up(SAMPLED_PIXELS, (int64_t)split->shape.h * split->shape.w));
    Sample sample = {
        split, normalization, {(int32_t)weight->sizes[2], (int32_t)weight->sizes[3]}, size, .images = (int32_t)images};
    double *moment = second_moment(&sample), *vectors = diagonalize(moment, size);

    float *filters = NEW(float, 2 * (size_t)size * size);
    for (int i = 0; i < size * size; i++) {
        filters[i] = (float)(vectors[i] / sqrt(moment[i / size * size + i / size] + DAMPING));
        filters[size * size + i] = -filters[i];
    }
    snapshot_set(snapshot, ARRAY_WEIGHTS, parameter, filters);
    free(filters);
    free(vectors);
    free(moment);
}

void snapshot_whiten(Snapshot *snapshot, const Split *split, const Normalization *normalization) {
    for (int i = 0; i < snapshot->model->parameter_count; i++)
        if (snapshot->model->parameters[i].start.whiten) whiten(snapshot, i, split, normalization);
}
