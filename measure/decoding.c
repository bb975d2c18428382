#include "measure/decoding.h"

#include "base/file.h"
#include "base/heap.h"
#include "base/parallel.h"
#include "cu/input_order.h"
#include "data/loader.h"
#include "runtime/stream.h"

#include <math.h>
#include <stdatomic.h>

enum { WARM_UP_BATCHES = 2, LEAST_BATCHES = 4, FILES_AT_A_TIME = 512, MAX_FILE_BYTES = 1 << 30 };

typedef struct {
    const Split *split;
    int32_t first;
    _Atomic int64_t bytes;
} FileReading;

/* In a shuffled order, as training does. A file that cannot be read is reported by the parts that follow. */
static void read_file(int number, void *shared) {
    FileReading *reading = shared;
    const Split *split = reading->split;
    Error ignored;
    size_t size = 0;
    free(file_read(split->originals.paths[order_sample(0, 0, split->stored, reading->first + number)], MAX_FILE_BYTES,
                   &size, &ignored));
    reading->bytes += (int64_t)size;
}

static void time_reading(const Split *split, double seconds, DecodingRates *rates) {
    FileReading reading = {.split = split};
    double started = provider->now();
    do {
        int count = (int)smaller(split->stored - reading.first, FILES_AT_A_TIME);
        parallel_for(count, read_file, &reading);
        reading.first += count;
    } while (reading.first < split->stored && provider->now() - started < seconds);
    rates->reading = reading.first / (provider->now() - started);
    rates->mean_file_bytes = (double)reading.bytes / reading.first;
}

typedef struct {
    int64_t images;
    double seconds;
    DeviceDecoding on_device;
} Timing;

static Timing run_batches(Loader *loader, StepState *state, int32_t count, int batches, double seconds,
                          CUstream stream) {
    Timing timing = {0};
    DeviceDecoding before = loader_device_decoding(loader);
    double started = provider->now();
    for (int batch = 0; batch < batches || provider->now() - started < seconds; batch++) {
        StepState now = *state;
        now.samples = now.global_samples = (int32_t)smaller(state->samples, count - state->first_sample);
        loader_next(loader, &now, stream);
        timing.images += now.samples;
        state->first_sample += now.samples;
        if (state->first_sample == count) state->first_sample = 0, state->epoch++;
    }
    stream_wait(stream);
    timing.seconds = provider->now() - started;
    DeviceDecoding after = loader_device_decoding(loader);
    timing.on_device = (DeviceDecoding){after.images - before.images, after.seconds - before.seconds};
    return timing;
}

static bool time_loader(Split split, DecodePlace place, int32_t rows, double seconds, Timing *timing, Error *error) {
    split.route.decode = place;
    Loader *loader = loader_create(&(LoaderSpec){.split = &split, .layout.rows = rows, .shuffle = true});
    Arena arena = {0};
    loader_lay_out(loader, &arena);
    bool fits = arena_commit(&arena, error);
    if (fits) {
        CUstream stream = stream_create(false);
        StepState state = {.samples = rows};
        loader_lay_out(loader, &arena);
        loader_start(loader, stream);
        run_batches(loader, &state, split.count, WARM_UP_BATCHES, 0, stream);
        *timing = run_batches(loader, &state, split.count, LEAST_BATCHES, seconds, stream);
        CU(cuStreamDestroy(stream));
    }
    loader_free(loader);
    arena_release(&arena);
    return fits;
}

bool decoding_measure(const Device *device, const Split *split, int32_t rows, double seconds, DecodingRates *rates,
                      Error *error) {
    Timing cpu, gpu;
    rows = (int32_t)smaller(rows, split->count);
    device_enter(device);
    time_reading(split, seconds, rates);
    if (!time_loader(*split, DECODE_CPU, rows, seconds, &cpu, error) ||
        !time_loader(*split, DECODE_GPU, rows, seconds, &gpu, error))
        return false;
    rates->cpu = (double)cpu.images / cpu.seconds;
    rates->gpu = (double)gpu.images / gpu.seconds;
    rates->kernels = gpu.on_device.images ? (double)gpu.on_device.images / gpu.on_device.seconds : NAN;
    rates->gpu_share = (double)gpu.on_device.images / (double)gpu.images;
    return true;
}

DecodingCost decoding_cost(const Split *split) {
    /* In bytes of file a second: the GPU's decoder, a core that feeds it, and a core that decodes. */
    const double gpu_rate = 16e9, feeding_rate = 1.5e9, cpu_rate = 37e6;
    double bytes = (double)split->preview.mean_file_bytes, share = split->preview.baseline_share;
    return (DecodingCost){share * bytes / gpu_rate, share * bytes / feeding_rate + (1 - share) * bytes / cpu_rate};
}
