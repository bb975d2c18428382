#include "runtime/telemetry.h"

#include "base/counting.h"
#include "base/heap.h"
#include "base/parallel.h"
#include "base/text.h"
#include "runtime/monitor.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

struct Sampler {
    CardLog *logs;
    int card_count;
    double period_seconds;
    bool stopping;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t stop_asked;
};

static const Telemetry UNKNOWN = {
    .celsius = NAN, .clock_mhz = NAN, .top_clock_mhz = NAN, .watts = NAN, .limit_watts = NAN, .peak_flops = NAN};

Telemetry telemetry_read(CUdevice card) {
    Telemetry reading = UNKNOWN;
    if (provider->read_telemetry) provider->read_telemetry(card, &reading);
    reading.seconds = provider->now();
    return reading;
}

/* Dense, with sums in fp32, from NVIDIA's architecture papers. GeForce cards have half of that in bf16. */
static double flops_per_sm_and_clock(const Device *device, Precision precision) {
    static const struct {
        int architecture;
        double fp32, bf16;
    } rates[] = {{50, 256, NAN},  {52, 256, NAN},  {60, 128, NAN},   {61, 256, NAN},
                 {70, 128, NAN},  {75, 128, NAN},  {80, 128, 2048},  {86, 256, 1024},
                 {89, 256, 1024}, {90, 256, 4096}, {100, 256, 8192}, {120, 256, 1024}};
    for (int i = 0; i < COUNT_OF(rates); i++) {
        if (rates[i].architecture != device->architecture) continue;
        if (!tier_serves(TIER_MMA, device->target, precision)) return rates[i].fp32;
        return strstr(device->name, "GeForce") ? rates[i].bf16 / 2 : rates[i].bf16;
    }
    return NAN;
}

double device_peak_flops(const Device *device, Precision precision) {
    Telemetry reading = telemetry_read(device->card);
    if (!isnan(reading.peak_flops)) return reading.peak_flops;
    return flops_per_sm_and_clock(device, precision) * device->target.sm_count * reading.top_clock_mhz * 1e6;
}

ThrottleNames throttle_names(unsigned throttle) {
    static const struct {
        unsigned flags;
        const char *name;
    } reasons[] = {{THROTTLE_POWER_CAP, "power cap"},
                   {THROTTLE_THERMAL, "thermal"},
                   {THROTTLE_POWER_BRAKE, "power brake"},
                   {THROTTLE_HARDWARE, "hardware slowdown"}};
    ThrottleNames names = {""};
    for (int i = 0; i < COUNT_OF(reasons); i++)
        if (throttle & reasons[i].flags) PHRASE_ADD(names.text, ", ", "%s", reasons[i].name);
    return names;
}

static Telemetry merged(const Telemetry *earlier, const Telemetry *later) {
    Telemetry both = *later;
    both.throttle |= earlier->throttle;
    return both;
}

static void thin_out(CardLog *log) {
    log->count /= 2;
    for (int i = 0; i < log->count; i++) log->samples[i] = merged(&log->samples[2 * i], &log->samples[2 * i + 1]);
    log->readings_per_sample *= 2;
}

void card_log_add(CardLog *log, const Telemetry *reading) {
    if (log->readings_in_last < log->readings_per_sample) {
        log->samples[log->count - 1] = merged(&log->samples[log->count - 1], reading);
        log->readings_in_last++;
        return;
    }
    if (log->count == 0) log->readings_per_sample = 1;
    if (log->count == MAX_LOG_SAMPLES) thin_out(log);
    log->samples[log->count++] = *reading;
    log->readings_in_last = 1;
}

/* `count` values came before. Unknown ones are passed over. */
static void add_to_mean(double *mean, int *count, double value) {
    if (isnan(value)) return;
    *mean = *count ? *mean + (value - *mean) / (*count + 1) : value;
    ++*count;
}

Telemetry card_log_summary(const CardLog *log) {
    Telemetry all = UNKNOWN;
    int clocks = 0, powers = 0;
    for (const Telemetry *sample = log->samples; sample < log->samples + log->count; sample++) {
        all.seconds = sample->seconds;
        all.celsius = fmax(all.celsius, sample->celsius);
        all.top_clock_mhz = fmax(all.top_clock_mhz, sample->top_clock_mhz);
        all.limit_watts = fmax(all.limit_watts, sample->limit_watts);
        add_to_mean(&all.clock_mhz, &clocks, sample->clock_mhz);
        add_to_mean(&all.watts, &powers, sample->watts);
        all.throttle_known |= sample->throttle_known;
        all.throttle |= sample->throttle;
        all.link_generation = (int)larger(all.link_generation, sample->link_generation);
        all.link_width = (int)larger(all.link_width, sample->link_width);
    }
    return all;
}

/* False once the sampler is to stop. */
static bool sleep_one_period(Sampler *sampler) {
    double until = wall_seconds() + sampler->period_seconds;
    pthread_mutex_lock(&sampler->lock);
    while (!sampler->stopping && condition_wait_until(&sampler->stop_asked, &sampler->lock, until)) continue;
    bool going_on = !sampler->stopping;
    pthread_mutex_unlock(&sampler->lock);
    return going_on;
}

static void *sample(void *argument) {
    Sampler *sampler = argument;
    while (sleep_one_period(sampler)) {
        for (CardLog *log = sampler->logs; log < sampler->logs + sampler->card_count; log++) {
            Telemetry reading = telemetry_read(log->card);
            card_log_add(log, &reading);
        }
    }
    return NULL;
}

Sampler *sampler_start(const DeviceSet *devices, double period_seconds) {
    Sampler *sampler = NEW(Sampler, 1);
    sampler->period_seconds = period_seconds;
    Span own = devices_own(devices);
    for (int i = own.first; i < own.end; i++) {
        int first = own.first;
        while (devices->items[first].card != devices->items[i].card) first++;
        if (first == i) APPEND(sampler->logs, sampler->card_count)->card = devices->items[i].card;
    }
    pthread_mutex_init(&sampler->lock, NULL);
    condition_init(&sampler->stop_asked);
    sampler->thread = thread_start(sample, sampler);
    return sampler;
}

CardLog *sampler_stop(Sampler *sampler, int *card_count) {
    pthread_mutex_lock(&sampler->lock);
    sampler->stopping = true;
    pthread_cond_signal(&sampler->stop_asked);
    pthread_mutex_unlock(&sampler->lock);
    pthread_join(sampler->thread, NULL);
    pthread_cond_destroy(&sampler->stop_asked);
    pthread_mutex_destroy(&sampler->lock);
    CardLog *logs = sampler->logs;
    *card_count = sampler->card_count;
    free(sampler);
    return logs;
}
