#include "base/heap.h"
#include "runtime/cuda/nvml.h"
#include "tests/test.h"

TEST(a_long_log_spans_the_run_evenly_and_keeps_its_flags) {
    enum { READINGS = 5 * MAX_LOG_SAMPLES, STRIDE = 8 };
    CardLog *log = NEW(CardLog, 1);
    for (int i = 0; i < READINGS; i++) {
        Telemetry reading = {.seconds = i,
                             .celsius = 40 + i % 32,
                             .clock_mhz = i < READINGS / 2 ? 1900 : 1500,
                             .watts = NAN,
                             .link_generation = i < 100 ? 1 : 4};
        reading.throttle = i == 2 ? THROTTLE_THERMAL : i == READINGS - 3 ? THROTTLE_POWER_CAP : 0;
        card_log_add(log, &reading);
    }
    CHECK_EQUAL(log->count, READINGS / STRIDE);
    for (int i = 0; i < log->count; i++) CHECK_NEAR(log->samples[i].seconds, STRIDE * (i + 1) - 1, 0);
    Telemetry summary = card_log_summary(log);
    CHECK_NEAR(summary.celsius, 71, 0);
    CHECK_NEAR(summary.clock_mhz, 1700, 1e-6);
    CHECK(isnan(summary.watts) && summary.link_generation == 4);
    ThrottleNames names = throttle_names(summary.throttle);
    CHECK_CONTAINS(names.text, "power cap, thermal");
    free(log);
}

static nvmlReturn_t get_power(nvmlDevice_t card, unsigned *milliwatts) {
    (void)card;
    *milliwatts = 312500;
    return NVML_SUCCESS;
}

static nvmlReturn_t refuse(nvmlDevice_t card, unsigned *value) {
    (void)card;
    *value = 77;
    return !NVML_SUCCESS;
}

static nvmlReturn_t get_idle_and_capped(nvmlDevice_t card, unsigned long long *reasons) {
    (void)card;
    *reasons = 0x1 | 0x4;
    return NVML_SUCCESS;
}

TEST(only_what_the_card_tells_is_set) {
    Nvml nvml = {.nvmlDeviceGetPowerUsage = get_power,
                 .nvmlDeviceGetEnforcedPowerLimit = refuse,
                 .nvmlDeviceGetCurrentClocksThrottleReasons = get_idle_and_capped};
    Telemetry reading = {.celsius = NAN, .limit_watts = NAN};
    nvml_read_telemetry(&nvml, (nvmlDevice_t)&nvml, &reading);
    CHECK_NEAR(reading.watts, 312.5, 0);
    CHECK(isnan(reading.celsius) && isnan(reading.limit_watts));
    CHECK(reading.throttle_known && reading.throttle == THROTTLE_POWER_CAP);
}
