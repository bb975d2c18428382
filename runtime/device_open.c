/* Opening devices takes four steps: find a provider and list its cards, choose among them, probe their peer mappings,
 * and create contexts. */
#include "runtime/device.h"

#include "base/parallel.h"
#include "runtime/choice.h"
#include "runtime/cuda/cuda.h"
#include "runtime/probe.h"
#include "runtime/sim/sim.h"
#include "runtime/watchdog.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* One simulated step of a large model takes minutes. */
enum { GPU_DEADLINE_SECONDS = 300, SIMULATOR_DEADLINE_SECONDS = 3600 };

static bool choose(const DeviceRequest *request, const DeviceSet *cards, DeviceSet *devices, Error *error) {
    return choose_devices(request, cards, devices, error) && choose_tier(request->kernels, devices, error);
}

static void close_provider(void) {
    if (provider) provider->close();
    provider = NULL;
}

static void note_hosts(DeviceSet *cards) {
    Machine *machine = provider->describe();
    for (int i = 0; i < cards->count; i++) cards->items[i].host = machine_host(machine, cards->items[i].card);
    free(machine);
}

static bool open_simulator(const DeviceRequest *request, DeviceSet *devices, Error *error) {
    SimRequest simulation = {.cards = request->workers,
                             .machine = request->machine,
                             .described = request->described,
                             .seed = request->simulator_seed,
                             .timing_only = request->timing_only};
    if (request->split > 1) simulation.cards = (int)divide_up(larger(request->workers, 1), request->split);
    if (!sim_open(&simulation, &provider, error)) return false;
    CU(cuInit(0));
    DeviceSet cards = {.simulated = true};
    cards_list(&cards);
    note_hosts(&cards);
    return choose(request, &cards, devices, error) && watchdog_start(SIMULATOR_DEADLINE_SECONDS, error);
}

static bool can_compile_for(const Device *card, Error *error) {
    return provider->compile(&(LaunchList){0}, card->architecture, NULL, error);
}

/* Whether there is a driver, a GPU, and a compiler for the one that would be used unasked. */
static bool find_gpus(const DeviceRequest *request, DeviceSet *cards, Error *error) {
    /* Slices share one context's hardware queues, 8 by default, and streams in one queue wait for each other. */
    if (request->split > 1) setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
    if (!cuda_open(&provider, error)) return false;
    cards_list(cards);
    return request->devices || can_compile_for(choose_main_kind(cards), error);
}

static bool fall_back(const DeviceRequest *request, DeviceSet *devices, Error *error) {
    if (request->devices) return fail(error, "--devices %s: %s", request->devices, error->message);
    close_provider();
    snprintf(devices->fallback, sizeof devices->fallback, "%.*s", (int)sizeof devices->fallback - 1, error->message);
    return open_simulator(request, devices, error);
}

/* A machine without usable GPUs gets the simulator, unless GPUs were named. A mistaken request never does. */
static bool open_gpus(const DeviceRequest *request, DeviceSet *devices, Error *error) {
    DeviceSet cards = {0};
    if (!find_gpus(request, &cards, error)) return fall_back(request, devices, error);
    if (!choose(request, &cards, devices, error)) return false;
    for (int i = 0; i < devices->count && !request->no_kernels; i++)
        if (!can_compile_for(&devices->items[i], error)) return false;
    return watchdog_start(GPU_DEADLINE_SECONDS, error);
}

static void create_context(int index, void *set) {
    Device *device = &((DeviceSet *)set)->items[index];
    CUresult result = provider->driver.cuCtxCreate(&device->context, 0, device->card);
    if (result != CUDA_SUCCESS)
        fatal("cannot use GPU %d (%s at %s): cuCtxCreate failed with %s. Another program may hold it or its memory; "
              "--devices chooses other GPUs",
              device->card, device->name, device->pci_address, driver_error_name(&provider->driver, result));
    CU(cuCtxSetCurrent(NULL));
}

/* The simulator has no SMs to divide, so its slices are ordinary contexts on one card. */
static bool create_contexts(DeviceSet *devices, int split, Error *error) {
    if (split <= 1 || devices->simulated) {
        parallel_run(devices->count, create_context, devices);
        return true;
    }
    for (int first = 0; first < devices->count; first += split)
        if (!slices_create(&devices->items[first], (int)smaller(split, devices->count - first), split, error))
            return false;
    return true;
}

static bool find_devices(const DeviceRequest *request, DeviceSet *devices, Error *error) {
    *devices = (DeviceSet){.request = *request};
    if (!choice_check(request, error)) return false;
    bool simulate = request->machine || (request->devices && strcmp(request->devices, "sim") == 0);
    if (simulate ? open_simulator(request, devices, error) : open_gpus(request, devices, error)) return true;
    devices_close(devices);
    return false;
}

bool devices_list(const DeviceRequest *request, DeviceSet *devices, Error *error) {
    if (!find_devices(request, devices, error)) return false;
    devices_close(&(DeviceSet){0});
    return true;
}

bool devices_open(const DeviceRequest *request, DeviceSet *devices, Error *error) {
    if (!find_devices(request, devices, error)) return false;
    if (!request->no_peers) probe_devices(devices);
    if (create_contexts(devices, request->split, error)) return true;
    devices_close(devices);
    return false;
}

void devices_close(DeviceSet *devices) {
    device_enter(NULL);
    for (const Device *device = devices->items; device < devices->items + devices->count; device++) {
        if (device->green) slice_destroy(device);
        else if (device->context) CU_WAIT(cuCtxDestroy(device->context), "a GPU to finish its work");
    }
    devices->count = 0;
    watchdog_stop();
    close_provider();
}
