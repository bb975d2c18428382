#include "data/preview.h"

#include "base/file.h"
#include "base/heap.h"
#include "base/parallel.h"
#include "data/image/raster.h"

#include <math.h>

enum { SAMPLES = 32 };

/* A kept split takes its fitted size on the host and again on each device. */
enum { MOST_KEPT_BYTES = 1 << 30 };

/* The CPU decodes so many bytes of JPEG while the devices open, and a file this small about as fast as it opens it. */
enum { QUICKLY_DECODED_BYTES = 32 << 20, SMALL_FILE_BYTES = 8 << 10 };

bool preview_plan_jpeg(const Split *split, const uint8_t *bytes, size_t size, JpegJob *job) {
    bool channels_suit = split->shape.c == 1 || split->shape.c == 3;
    if (!channels_suit || !jpeg_is_turbo() || !jpeg_header_read(bytes, size, fitting_least_side(&split->fitting), job))
        return false;
    job->resize =
        fitting_resize(&split->fitting, job->transpose ? (Extent){job->extent.w, job->extent.h} : job->extent);
    return jpeg_lay_out(job);
}

typedef struct {
    bool read;
    size_t file_bytes, work_bytes; /* the second is 0 unless the GPU can decode it */
    double cut_share;
} Sample;

typedef struct {
    const Split *split;
    int count;
    Sample samples[SAMPLES];
} Sampling;

static double cut_from(const Split *split, ImageShape image) {
    Resize resize = fitting_resize(&split->fitting, (Extent){image.h, image.w});
    return resize_cut_share(&resize);
}

static void take_sample(int number, void *shared) {
    Sampling *sampling = shared;
    const Split *split = sampling->split;
    const char *path = split->originals.paths[(int64_t)number * split->stored / sampling->count];
    Error ignored;
    FileMap file;
    if (!file_map(path, &file, &ignored)) return;
    JpegJob job;
    Image image;
    if (preview_plan_jpeg(split, file.bytes, file.size_bytes, &job)) {
        sampling->samples[number] = (Sample){true, file.size_bytes, job.work_bytes, resize_cut_share(&job.resize)};
    } else if (image_decode_as(path, fitting_least_side(&split->fitting), &split->conversion, &image, &ignored)) {
        sampling->samples[number] = (Sample){true, file.size_bytes, 0, cut_from(split, image.shape)};
        free(image.pixels);
    }
    file_unmap(&file);
}

void preview_take(Split *split) {
    Preview *preview = &split->preview;
    *preview = (Preview){0};
    if (split->stored == 0) return;
    if (!split->originals.paths) {
        preview->mean_cut_share = cut_from(split, split->originals.shape);
        return;
    }
    Sampling sampling = {.split = split, .count = (int)smaller(split->stored, SAMPLES)};
    parallel_for(sampling.count, take_sample, &sampling);
    int read = 0, baseline = 0;
    for (const Sample *sample = sampling.samples; sample < sampling.samples + sampling.count; sample++) {
        read += sample->read;
        preview->mean_cut_share += sample->cut_share;
        if (!sample->work_bytes) continue;
        baseline++;
        preview->mean_file_bytes += sample->file_bytes;
        preview->mean_work_bytes += sample->work_bytes;
        preview->most_bytes =
            (size_t)larger((int64_t)preview->most_bytes, (int64_t)(sample->file_bytes + sample->work_bytes));
    }
    preview->mean_cut_share /= fmax(read, 1);
    preview->baseline_share = baseline / fmax(read, 1);
    preview->mean_file_bytes /= (size_t)larger(baseline, 1);
    preview->mean_work_bytes /= (size_t)larger(baseline, 1);
}

bool preview_favors_keeping(const Split *split, bool takes_statistics) {
    int64_t bytes = (int64_t)split->stored * split->slot_bytes, file_bytes = (int64_t)split->preview.mean_file_bytes;
    if (split->count == 0) return true;
    if (split->route.cache != CACHE_AUTO || bytes > MOST_KEPT_BYTES) return false;
    if (file_bytes == 0 || split->route.decode != DECODE_AUTO)
        return file_bytes == 0 || split->route.decode == DECODE_CPU;
    return file_bytes <= SMALL_FILE_BYTES || file_bytes * split->stored <= QUICKLY_DECODED_BYTES ||
           (takes_statistics && bytes <= STATISTICS_SAMPLE_BYTES);
}

bool preview_uses_gpu(const Split *split, Target target) {
    DecodePlace choice = split->route.decode;
    return split->preview.most_bytes && !split->blank &&
           (choice == DECODE_AUTO ? target.tier != TIER_CPU : choice == DECODE_GPU);
}
