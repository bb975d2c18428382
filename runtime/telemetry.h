/* How the cards fare while they work: temperature, clock, power, what holds the clock down, and the PCIe link.
 * A sampler reads them on a thread of its own, because one reading can take milliseconds. */
#pragma once

#include "runtime/device.h"

/* The values are NVML's. */
enum {
    THROTTLE_POWER_CAP = 0x4,
    THROTTLE_HARDWARE = 0x8,
    THROTTLE_THERMAL = 0x20 | 0x40,
    THROTTLE_POWER_BRAKE = 0x80,
};

/* A card may keep any of these to itself. The reals are then NAN, and the rest 0. */
struct Telemetry {
    double seconds; /* on the provider's clock */
    double celsius, clock_mhz, top_clock_mhz, watts, limit_watts;
    double peak_flops; /* of a card that has no data sheet */
    bool throttle_known;
    unsigned throttle; /* THROTTLE_ flags */
    int link_generation, link_width;
};

Telemetry telemetry_read(CUdevice card);

/* The data sheet's rate for the device's SMs at their highest clock, which no kernel reaches. NAN if it is unknown. */
double device_peak_flops(const Device *device, Precision precision);

/* Such as "power cap, thermal"; empty for none. */
typedef struct {
    char text[64];
} ThrottleNames;
ThrottleNames throttle_names(unsigned throttle);

enum { MAX_LOG_SAMPLES = 512 };

/* One card's samples, oldest first. When they fill up, neighbours are merged and the pace is halved, so they always
 * span the whole run. A merged sample is the later of the two, with the throttle flags of both. */
typedef struct {
    CUdevice card;
    Telemetry samples[MAX_LOG_SAMPLES];
    int count, readings_per_sample, readings_in_last;
} CardLog;

void card_log_add(CardLog *log, const Telemetry *reading);

/* The highest temperature and the best link, which is the one under load; the mean clock and power; every flag. */
Telemetry card_log_summary(const CardLog *log);

typedef struct Sampler Sampler;

/* Reads each distinct card of `devices` every `period_seconds` of the wall clock, starting one period from now. */
Sampler *sampler_start(const DeviceSet *devices, double period_seconds);

/* Ends the sampler, which must happen before the devices close. Returns a log for each card, for free(). */
CardLog *sampler_stop(Sampler *sampler, int *card_count);
