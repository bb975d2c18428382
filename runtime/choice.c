#include "runtime/choice.h"

#include "base/heap.h"
#include "base/text.h"

#include <stdio.h>
#include <string.h>

enum { FIRST_MMA_ARCHITECTURE = 80, HOPPER_ARCHITECTURE = 90 };

typedef struct {
    int items[MAX_DEVICES];
    int count;
} Ordinals;

static int attribute_of(CUdevice card, unsigned attribute) {
    int value;
    CU(cuDeviceGetAttribute(&value, attribute, card));
    return value;
}

/* From NVIDIA's table of compute capabilities. The cards for data centres have the most. */
static int sm_shared_kib(int architecture) {
    if (architecture >= 90 && architecture < 120) return 228;
    if (architecture == 80 || architecture == 87) return 164;
    if (architecture > 80) return 100;
    return architecture == 52 || architecture == 61 || architecture == 70 ? 96 : 64;
}

void cards_list(DeviceSet *cards) {
    CU(cuDeviceGetCount(&cards->count));
    if (cards->count > MAX_DEVICES) cards->count = MAX_DEVICES;
    for (int i = 0; i < cards->count; i++) {
        Device *card = &cards->items[i];
        CU(cuDeviceGet(&card->card, i));
        CU(cuDeviceGetName(card->name, sizeof card->name, card->card));
        CU(cuDeviceGetPCIBusId(card->pci_address, sizeof card->pci_address, card->card));
        if (provider->driver.cuDeviceGetUuid) CU(cuDeviceGetUuid(&card->uuid, card->card));
        else snprintf(card->uuid.bytes, sizeof card->uuid.bytes, "card %d", (uint8_t)i);
        card->target.sm_count = attribute_of(card->card, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
        card->architecture = 10 * attribute_of(card->card, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                             attribute_of(card->card, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
        card->target.sm_shared_kib = sm_shared_kib(card->architecture);
    }
}

static bool is_word(const char *text, const char *word) { return text && strcmp(text, word) == 0; }
static bool is_list(const char *devices) { return devices && !is_word(devices, "all") && !is_word(devices, "sim"); }

static bool parse_list(const char *list, Ordinals *ordinals, Error *error) {
    char *copy = heap_copy(list), *rest = copy;
    bool valid = true;
    while (valid && rest) {
        if (ordinals->count == MAX_DEVICES) valid = fail(error, "the limit is %d devices", MAX_DEVICES);
        else valid = text_to_int(strsep(&rest, ","), 0, MAX_DEVICES - 1, &ordinals->items[ordinals->count++], error);
    }
    free(copy);
    return valid || fail(error, "--devices takes all, sim, or GPU numbers such as 0,2: %s", error->message);
}

/* TIER_CPU stands for "auto". */
static bool parse_tier(const char *kernels, Tier *tier, Error *error) {
    *tier = TIER_CPU;
    if (!kernels || is_word(kernels, "auto")) return true;
    for (*tier = TIER_PORTABLE; *tier <= TIER_HOPPER; ++*tier)
        if (is_word(kernels, tier_name(*tier))) return true;
    return fail(error, "--kernels takes auto, hopper, mma or portable, not '%s'", kernels);
}

bool choice_check(const DeviceRequest *request, Error *error) {
    Tier tier;
    if (request->workers < 0 || request->workers > MAX_DEVICES)
        return fail(error, "--workers must be from 1 to %d", MAX_DEVICES);
    if (request->split < 0 || request->split > MAX_DEVICES)
        return fail(error, "--split must be from 1 to %d", MAX_DEVICES);
    if (request->machine && request->split > 1)
        return fail(error, "--split does not go with --machine: describe each slice as a GPU of its own");
    if (is_list(request->devices) && !parse_list(request->devices, &(Ordinals){0}, error)) return false;
    return parse_tier(request->kernels, &tier, error);
}

static bool alike(const Device *a, const Device *b) {
    return strcmp(a->name, b->name) == 0 && a->architecture == b->architecture &&
           a->target.sm_count == b->target.sm_count;
}

const Device *choose_main_kind(const DeviceSet *cards) {
    const Device *best = cards->items;
    int best_sms = 0;
    for (const Device *card = cards->items; card < cards->items + cards->count; card++) {
        int sms = 0;
        for (int i = 0; i < cards->count; i++) sms += alike(card, &cards->items[i]) ? card->target.sm_count : 0;
        if (sms > best_sms) best = card, best_sms = sms;
    }
    return best;
}

static bool choose_cards(const DeviceRequest *request, const DeviceSet *cards, Ordinals *chosen, Error *error) {
    if (is_list(request->devices)) return parse_list(request->devices, chosen, error);
    const Device *kind = choose_main_kind(cards);
    for (int i = 0; i < cards->count; i++) {
        const Device *card = &cards->items[i];
        if (request->devices || cards->simulated || alike(card, kind)) chosen->items[chosen->count++] = i;
        else
            warning("GPU %d (%s at %s) is left out, because it is unlike the %s; --devices all includes it", i,
                    card->name, card->pci_address, kind->name);
    }
    return true;
}

static bool check_cards(const Ordinals *chosen, const DeviceSet *cards, int slices, Error *error) {
    bool taken[MAX_DEVICES] = {0};
    for (int i = 0; i < chosen->count; i++) {
        int ordinal = chosen->items[i];
        if (ordinal >= cards->count)
            return fail(error, "--devices: there is no GPU %d; the last one is GPU %d", ordinal, cards->count - 1);
        if (taken[ordinal] && slices > 1) return fail(error, "--split cannot cut GPU %d twice; name it once", ordinal);
        taken[ordinal] = true;
    }
    return true;
}

bool choose_devices(const DeviceRequest *request, const DeviceSet *cards, DeviceSet *devices, Error *error) {
    Ordinals chosen = {0};
    int slices = request->split ? request->split : 1;
    if (!choose_cards(request, cards, &chosen, error) || !check_cards(&chosen, cards, slices, error)) return false;

    int available = chosen.count * slices, workers = request->workers ? request->workers : available;
    if (workers > available)
        return fail(error, "--workers %d needs as many devices, but there %s only %d%s", workers,
                    available == 1 ? "is" : "are", available,
                    request->machine ? ""
                                     : "; --split cuts a card into several, and --devices sim simulates any number");
    if (workers > MAX_DEVICES)
        return fail(error, "--split %d makes %d devices, and the limit is %d", slices, workers, MAX_DEVICES);
    for (int i = 0; i < workers; i++) {
        devices->items[i] = cards->items[chosen.items[i / slices]];
        devices->items[i].index = i;
        devices->items[i].slice = slices > 1;
    }
    devices->count = workers;
    devices->simulated = cards->simulated;
    return true;
}

/* Later cards do not have Hopper's wgmma. */
static Tier fastest_tier(int architecture) {
    if (architecture == HOPPER_ARCHITECTURE) return TIER_HOPPER;
    return architecture >= FIRST_MMA_ARCHITECTURE ? TIER_MMA : TIER_PORTABLE;
}

bool choose_tier(const char *kernels, DeviceSet *devices, Error *error) {
    Tier asked, common = devices->simulated ? TIER_CPU : TIER_HOPPER;
    if (!parse_tier(kernels, &asked, error)) return false;
    if (devices->simulated && asked != TIER_CPU)
        return fail(error, "--kernels %s needs a real GPU: the simulator runs each kernel's reference in plain C%s%s",
                    kernels, *devices->fallback ? ". It was chosen because " : "", devices->fallback);
    for (const Device *device = devices->items; device < devices->items + devices->count; device++) {
        Tier fastest = fastest_tier(device->architecture);
        if (asked > fastest)
            return fail(error, "--kernels %s does not run on the %s (sm_%d), whose fastest tier is %s", kernels,
                        device->name, device->architecture, tier_name(fastest));
        if (fastest < common) common = fastest;
    }
    for (int i = 0; i < devices->count; i++) devices->items[i].target.tier = asked == TIER_CPU ? common : asked;
    return true;
}
