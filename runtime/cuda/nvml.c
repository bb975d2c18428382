#include "runtime/cuda/nvml.h"

#include "runtime/provider.h"

#include <dlfcn.h>
#include <pthread.h>

#define SYMBOL(name, ...) {#name, offsetof(Nvml, name)},
static const Symbol symbols[] = {NVML_CALLS(SYMBOL){0}};

static Nvml loaded;

static void load(void) {
    void *library = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL);
    if (library) symbols_bind(library, symbols, &loaded);
    if (!loaded.nvmlInit_v2 || loaded.nvmlInit_v2() != NVML_SUCCESS) loaded = (Nvml){0};
}

const Nvml *nvml_open(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return &loaded;
}

nvmlDevice_t nvml_card(const Nvml *nvml, const char *pci_address) {
    nvmlDevice_t card;
    return NVML_ASK(nvml, nvmlDeviceGetHandleByPciBusId_v2, pci_address, &card) ? card : NULL;
}

void nvml_read_telemetry(const Nvml *nvml, nvmlDevice_t card, Telemetry *reading) {
    unsigned value;
    if (NVML_ASK(nvml, nvmlDeviceGetTemperature, card, NVML_TEMPERATURE_GPU, &value)) reading->celsius = value;
    if (NVML_ASK(nvml, nvmlDeviceGetClockInfo, card, NVML_CLOCK_SM, &value)) reading->clock_mhz = value;
    if (NVML_ASK(nvml, nvmlDeviceGetMaxClockInfo, card, NVML_CLOCK_SM, &value)) reading->top_clock_mhz = value;
    if (NVML_ASK(nvml, nvmlDeviceGetPowerUsage, card, &value)) reading->watts = value / 1000.0;
    if (NVML_ASK(nvml, nvmlDeviceGetEnforcedPowerLimit, card, &value)) reading->limit_watts = value / 1000.0;
    if (NVML_ASK(nvml, nvmlDeviceGetCurrPcieLinkGeneration, card, &value)) reading->link_generation = (int)value;
    if (NVML_ASK(nvml, nvmlDeviceGetCurrPcieLinkWidth, card, &value)) reading->link_width = (int)value;

    unsigned long long reasons;
    reading->throttle_known = NVML_ASK(nvml, nvmlDeviceGetCurrentClocksThrottleReasons, card, &reasons);
    if (reading->throttle_known) /* the other reasons, such as being idle, are no complaint */
        reading->throttle =
            reasons & (THROTTLE_POWER_CAP | THROTTLE_HARDWARE | THROTTLE_THERMAL | THROTTLE_POWER_BRAKE);
}
