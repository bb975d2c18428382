#include "runtime/cards.h"

static int attribute_of(CUdevice card, unsigned attribute) {
    int value;
    CU(cuDeviceGetAttribute(&value, attribute, card));
    return value;
}

void cards_list(DeviceSet *cards) {
    CU(cuDeviceGetCount(&cards->count));
    if (cards->count > MAX_DEVICES) cards->count = MAX_DEVICES;
    for (int i = 0; i < cards->count; i++) {
        Device *card = &cards->items[i];
        CU(cuDeviceGet(&card->card, i));
        CU(cuDeviceGetName(card->name, sizeof card->name, card->card));
        CU(cuDeviceGetPCIBusId(card->pci_address, sizeof card->pci_address, card->card));
        card->target.sm_count = attribute_of(card->card, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
        card->architecture = 10 * attribute_of(card->card, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                             attribute_of(card->card, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    }
}
