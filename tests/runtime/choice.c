#include "runtime/choice.h"
#include "comm/ranks/roster.h"
#include "tests/test.h"

#include <ctype.h>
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

/* Each word is what one process sees: a letter is a card, its place is its number there, and capitals are on another
 * host. */
static void check_share(const char *seen, int own, int workers, const char *want) {
    static DeviceSet offers[8];
    int processes = 1;
    memset(offers, 0, sizeof offers);
    for (; *seen; seen++) {
        DeviceSet *set = &offers[processes - 1];
        Device card = {.card = set->count, .uuid = {{(char)tolower(*seen)}}, .host = isupper(*seen) != 0};
        if (*seen == ' ') processes++;
        else set->items[set->count++] = card;
    }
    CardList got = roster_divide(offers, processes, own, workers);
    if (strcmp(got.text, want) != 0) FAIL("process %d got %s, not %s", own, got.text, want);
}

TEST(processes_that_see_the_same_cards_divide_them) {
    check_share("abc abc", 0, 0, "0");
    check_share("abc abc", 1, 0, "1,2");
    check_share("abc abc abc", 2, 2, "2,0");
    check_share("abc abc", 1, 4, "1,2,0");
    check_share("a a a a", 3, 0, "0");
    check_share("ab ba", 1, 0, "0");
}

TEST(processes_with_cards_of_their_own_keep_them) {
    check_share("ab cd ef", 1, 0, "0,1");
    check_share("ab AB", 1, 0, "0,1");
    check_share("ab cd ab cd", 3, 0, "1");
}
