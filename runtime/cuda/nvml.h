/* NVML, the library behind nvidia-smi. It comes with the driver, but containers may lack it, and a card may refuse any
 * question. It numbers cards its own way, so they are looked up by PCI address. */
#pragma once

#include "runtime/telemetry.h"

typedef unsigned nvmlReturn_t;
typedef struct nvmlDevice_st *nvmlDevice_t;

typedef struct {
    char busIdLegacy[16];
    unsigned domain, bus, device, pciDeviceId, pciSubSystemId;
    char busId[32];
} nvmlPciInfo_t;

enum {
    NVML_SUCCESS = 0,
    NVML_TEMPERATURE_GPU = 0,
    NVML_CLOCK_SM = 1,
    NVML_NVLINK_MAX_LINKS = 18,
    NVML_NVLINK_DEVICE_TYPE_SWITCH = 2,
    NVML_TOPOLOGY_SINGLE = 10,
    NVML_TOPOLOGY_MULTIPLE = 20,
    NVML_TOPOLOGY_HOSTBRIDGE = 30,
    NVML_TOPOLOGY_NODE = 40,
};

/* X(name, parameters), as in nvml.h. */
/* clang-format off */
#define NVML_CALLS(X) \
    X(nvmlInit_v2, void) \
    X(nvmlDeviceGetHandleByPciBusId_v2, const char *address, nvmlDevice_t *card) \
    X(nvmlDeviceGetTemperature, nvmlDevice_t card, unsigned sensor, unsigned *celsius) \
    X(nvmlDeviceGetClockInfo, nvmlDevice_t card, unsigned clock, unsigned *mhz) \
    X(nvmlDeviceGetMaxClockInfo, nvmlDevice_t card, unsigned clock, unsigned *mhz) \
    X(nvmlDeviceGetPowerUsage, nvmlDevice_t card, unsigned *milliwatts) \
    X(nvmlDeviceGetEnforcedPowerLimit, nvmlDevice_t card, unsigned *milliwatts) \
    X(nvmlDeviceGetCurrentClocksThrottleReasons, nvmlDevice_t card, unsigned long long *reasons) \
    X(nvmlDeviceGetCurrPcieLinkGeneration, nvmlDevice_t card, unsigned *generation) \
    X(nvmlDeviceGetCurrPcieLinkWidth, nvmlDevice_t card, unsigned *width) \
    X(nvmlDeviceGetMaxPcieLinkGeneration, nvmlDevice_t card, unsigned *generation) \
    X(nvmlDeviceGetGpuMaxPcieLinkGeneration, nvmlDevice_t card, unsigned *generation) \
    X(nvmlDeviceGetMaxPcieLinkWidth, nvmlDevice_t card, unsigned *width) \
    X(nvmlDeviceGetTopologyCommonAncestor, nvmlDevice_t a, nvmlDevice_t b, unsigned *level) \
    X(nvmlDeviceGetNvLinkState, nvmlDevice_t card, unsigned link, unsigned *active) \
    X(nvmlDeviceGetNvLinkRemotePciInfo_v2, nvmlDevice_t card, unsigned link, nvmlPciInfo_t *remote) \
    X(nvmlDeviceGetNvLinkRemoteDeviceType, nvmlDevice_t card, unsigned link, unsigned *type)
/* clang-format on */

/* Any of them may be NULL. */
typedef struct {
#define DECLARE(name, ...) nvmlReturn_t (*name)(__VA_ARGS__);
    NVML_CALLS(DECLARE)
#undef DECLARE
} Nvml;

/* True if the call exists and answers. */
#define NVML_ASK(nvml, call, card, ...) ((card) && (nvml)->call && (nvml)->call(card, __VA_ARGS__) == NVML_SUCCESS)

/* Started by the first call, which takes a moment. Never NULL: without the library, all its calls are. */
const Nvml *nvml_open(void);

/* NULL if NVML does not know the card. */
nvmlDevice_t nvml_card(const Nvml *nvml, const char *pci_address);

/* Sets the fields that the card tells. */
void nvml_read_telemetry(const Nvml *nvml, nvmlDevice_t card, Telemetry *reading);
