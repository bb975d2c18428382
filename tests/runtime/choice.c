#include "runtime/choice.h"
#include "tests/test.h"

#include <stdio.h>

static DeviceSet devices;
static Error error;

/* A display card that the driver lists first, three large ones, and a newer one. */
static bool choose(DeviceRequest request) {
    static const int architectures[] = {75, 90, 90, 90, 120}, sms[] = {6, 132, 132, 132, 170};
    DeviceSet cards = {.count = 5};
    for (int i = 0; i < cards.count; i++) {
        cards.items[i] = (Device){.card = i, .architecture = architectures[i], .target.sm_count = sms[i]};
        snprintf(cards.items[i].name, sizeof cards.items[i].name, "Card %d", architectures[i]);
    }
    devices = (DeviceSet){0};
    return choice_check(&request, &error) && choose_devices(&request, &cards, &devices, &error) &&
           choose_tier(request.kernels, &devices, &error);
}

/* `cards` has a digit for each worker. */
static void check_choice(DeviceRequest request, const char *cards, Tier tier) {
    CHECK_OK(choose(request), error);
    CHECK_EQUAL(devices.count, strlen(cards));
    for (int i = 0; i < devices.count; i++) {
        CHECK_EQUAL(devices.items[i].index, i);
        CHECK_EQUAL(devices.items[i].card, cards[i] - '0');
        CHECK_EQUAL(devices.items[i].target.tier, tier);
        CHECK_EQUAL(devices.items[i].slice, request.split > 1);
    }
}

static void check_refusal(DeviceRequest request, const char *cause) {
    CHECK(!choose(request));
    CHECK_EQUAL(error.status, STATUS_BAD_INPUT);
    CHECK_CONTAINS(error.message, cause);
}

TEST(requests_choose_cards_and_a_common_tier) {
    check_choice((DeviceRequest){0}, "123", TIER_HOPPER);
    check_choice((DeviceRequest){.workers = 2, .kernels = "mma"}, "12", TIER_MMA);
    check_choice((DeviceRequest){.devices = "all", .kernels = "auto"}, "01234", TIER_PORTABLE);
    check_choice((DeviceRequest){.devices = "4,1,1"}, "411", TIER_MMA);
    check_choice((DeviceRequest){.devices = "3,1", .split = 4, .workers = 6}, "333311", TIER_HOPPER);
}

TEST(mistaken_requests_are_explained) {
    check_refusal((DeviceRequest){.devices = "5"}, "no GPU 5");
    check_refusal((DeviceRequest){.devices = "0,"}, "'' is not a whole number");
    check_refusal((DeviceRequest){.devices = "cuda"}, "all, sim, or GPU numbers");
    check_refusal((DeviceRequest){.workers = 4}, "only 3");
    check_refusal((DeviceRequest){.workers = 65}, "from 1 to 64");
    check_refusal((DeviceRequest){.split = 32}, "makes 96 devices");
    check_refusal((DeviceRequest){.devices = "1,1", .split = 2}, "twice");
    check_refusal((DeviceRequest){.machine = "file", .split = 2}, "--machine");
    check_refusal((DeviceRequest){.devices = "4", .kernels = "hopper"}, "fastest tier is mma");
    check_refusal((DeviceRequest){.kernels = "cpu"}, "not 'cpu'");
}

TEST(processes_of_one_host_divide_its_cards) {
    check_choice((DeviceRequest){.part = 0, .parts = 2}, "1", TIER_HOPPER);
    check_choice((DeviceRequest){.part = 1, .parts = 2}, "23", TIER_HOPPER);
    check_choice((DeviceRequest){.part = 1, .parts = 2, .workers = 1}, "2", TIER_HOPPER);
    check_choice((DeviceRequest){.part = 2, .parts = 3, .workers = 2}, "31", TIER_HOPPER);
    check_choice((DeviceRequest){.part = 3, .parts = 4, .devices = "2"}, "2", TIER_HOPPER);
    check_refusal((DeviceRequest){.part = 1, .parts = 2, .workers = 4}, "only 3");
}
