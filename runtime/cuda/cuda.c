#include "runtime/cuda/cuda.h"

#include "runtime/choice.h"
#include "runtime/cuda/compiler.h"
#include "runtime/cuda/sysfs.h"
#include "runtime/monitor.h"
#include "runtime/provider.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { OLDEST_DRIVER_VERSION = 12000 };
#define SYSFS "/sys"

#define SYMBOL(name, suffix, ...) {#name suffix, offsetof(Driver, name)},
static const Symbol required_symbols[] = {DRIVER_CALLS(SYMBOL){0}};
static const Symbol optional_symbols[] = {OPTIONAL_DRIVER_CALLS(SYMBOL){0}};

static int driver_version;

static bool compile(const LaunchList *launches, int architecture, const void **images, Error *error) {
    return compiler_images(launches, architecture, driver_version, images, error);
}

static Machine *describe(void) {
    DeviceSet cards = {0};
    cards_list(&cards);
    Machine *machine = describe_wiring(&cards, nvml_open(), SYSFS);
    for (int a = 0; a < cards.count; a++) {
        size_t memory_bytes;
        CU(cuDeviceTotalMem(&memory_bytes, cards.items[a].card));
        machine->gpus[a].memory_bytes = (double)memory_bytes;
        for (int b = 0; b < cards.count; b++) {
            int possible = 0;
            if (a != b) CU(cuDeviceCanAccessPeer(&possible, cards.items[a].card, cards.items[b].card));
            machine->peer_access[a][b] = possible;
        }
    }
    return machine;
}

static void read_telemetry(CUdevice card, Telemetry *reading) {
    char pci_address[16];
    CU(cuDeviceGetPCIBusId(pci_address, sizeof pci_address, card));
    const Nvml *nvml = nvml_open();
    nvml_read_telemetry(nvml, nvml_card(nvml, pci_address), reading);
}

/* Linux takes a page from the node of the thread that first touches it, and pinning touches them all. */
static void bind_thread(CUdevice card, int least_cores) {
    char pci_address[16];
    PciPlace place;
    cpu_set_t near, permitted;
    CU(cuDeviceGetPCIBusId(pci_address, sizeof pci_address, card));
    if (!sysfs_place(SYSFS, pci_address, &place) || !cpu_list_parse(place.cpus, &near)) return;
    if (sched_getaffinity(0, sizeof permitted, &permitted) != 0) return;
    CPU_AND(&near, &near, &permitted);
    if (CPU_COUNT(&near) >= least_cores) sched_setaffinity(0, sizeof near, &near);
}

/* Linux's memory policies, without libnuma. Containers often forbid both calls. */
enum { POLICY_PREFERRED = 1, ASK_NODE_OF_ADDRESS = 1 | 2, MASK_BITS = 8 * sizeof(long) };

static bool pin_on_node(int node) {
    unsigned long mask = node < MASK_BITS ? 1UL << node : 0;
    return mask && syscall(SYS_set_mempolicy, (long)POLICY_PREFERRED, &mask, MASK_BITS + 1L) == 0;
}

static int node_of(const void *pinned) {
    int node = -1;
    return syscall(SYS_get_mempolicy, &node, NULL, 0L, pinned, (long)ASK_NODE_OF_ADDRESS) == 0 ? node : -1;
}

static Provider cuda = {.compile = compile,
                        .describe = describe,
                        .read_telemetry = read_telemetry,
                        .bind_thread = bind_thread,
                        .pin_on_node = pin_on_node,
                        .node_of = node_of,
                        .now = wall_seconds,
                        .close = compiler_forget};

/* The library is never closed: its threads outlive any use of it. */
static bool load_driver(Driver *driver, Error *error) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return fail(error, "no NVIDIA driver was found (libcuda.so.1). If this machine has an NVIDIA GPU, install "
                           "driver 525 or later; in a container, pass the GPU in");
    const char *missing = symbols_bind(library, required_symbols, driver);
    if (missing) return fail(error, "the NVIDIA driver is too old: it lacks %s. Install driver 525 or later", missing);
    symbols_bind(library, optional_symbols, driver);
    return true;
}

static bool no_gpu(Error *error) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (visible) return fail(error, "CUDA_VISIBLE_DEVICES='%s' leaves no GPU visible. Change or unset it", visible);
    return fail(error, "the NVIDIA driver found no GPU. See whether nvidia-smi lists one");
}

static bool start_driver(const Driver *driver, Error *error) {
    int count = 0;
    CUresult result = driver->cuInit(0);
    if (result == CUDA_SUCCESS) result = driver->cuDeviceGetCount(&count);
    if (result == CUDA_SUCCESS) result = driver->cuDriverGetVersion(&driver_version);

    if (result == CUDA_ERROR_STUB_LIBRARY)
        return fail(error, "libcuda.so.1 is the CUDA toolkit's stub, not a driver. Take the stubs folder out of "
                           "LD_LIBRARY_PATH, or install the NVIDIA driver");
    if (result == CUDA_ERROR_NO_DEVICE || (result == CUDA_SUCCESS && count == 0)) return no_gpu(error);
    if (result == CUDA_ERROR_SYSTEM_NOT_READY)
        return fail(error, "the NVIDIA driver is waiting for the NVSwitch fabric (error 802). Install "
                           "nvidia-fabricmanager in exactly the driver's version, and start it with 'systemctl start "
                           "nvidia-fabricmanager'");
    if (result != CUDA_SUCCESS)
        return fail(error,
                    "the NVIDIA driver did not start: %s (%d). See whether nvidia-smi works; after an update of the "
                    "driver, reboot",
                    driver_error_name(driver, result), result);
    if (driver_version < OLDEST_DRIVER_VERSION)
        return fail(error, "the NVIDIA driver is too old: it stops at CUDA %d.%d. Install driver 525 or later",
                    driver_version / 1000, driver_version % 1000 / 10);
    return true;
}

bool cuda_open(const Provider **opened, Error *error) {
    if (!load_driver(&cuda.driver, error) || !start_driver(&cuda.driver, error)) return false;
    *opened = &cuda;
    return true;
}
