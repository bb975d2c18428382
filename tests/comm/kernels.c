/* The kernels' results are checked by the all-reduces. This checks what lets them run beside a convolution. */
#include "cu/collective.h"
#include "runtime/cuda/compiler.h"
#include "tests/test.h"

#include <stdlib.h>

enum { HOPPER = 90, SPARE_REGISTERS = 4096, KERNELS = 8 };

static LaunchList plan_all(void) {
    LaunchList list = {.target = {TIER_PORTABLE, .sm_count = 16}};
    uint64_t checksums = 0;
    for (int checked = 0; checked <= 1; checked++) {
        sum_launch(&list, &(SumArgs){.source_count = 2, .target_count = 1, .checked_count = checked});
        sum_launch(&list, &(SumArgs){.source_count = 8, .target_count = 8, .checked_count = 8 * checked});
        one_shot_launch(&list, &(OneShotArgs){.peers.ranks = 8, .sent = checked ? &checksums : NULL});
    }
    sum_launch(&list, &(SumArgs){.source_count = 1, .target_count = 7});
    sum_launch(&list, &(SumArgs){.source_count = 1, .target_count = 1, .checked_count = 1});
    return list;
}

TEST(collective_kernels_fit_beside_a_convolution) {
    Error error;
    if (!compiler_available(HOPPER, &error)) test_skip("%s", error.message);
    LaunchList list = plan_all();
    char *log = NULL;
    CHECK_OK(compiler_check(&list, HOPPER, &log, &error), error);
    for (int i = 0; i < KERNELS; i++) CHECK(list.items[i].shared_bytes == 0);

    int reports = 0;
    for (const char *at = log; (at = strstr(at, "Used ")); at++, reports++)
        CHECK(strtol(at + strlen("Used "), NULL, 10) * list.items[0].threads <= SPARE_REGISTERS);
    CHECK(reports >= KERNELS);
    CHECK(!strstr(log, "smem"));
    for (const char *at = log; (at = strstr(at, " bytes spill")); at++) CHECK(at[-1] == '0' && at[-2] == ' ');
    free(log);
    launch_list_free(&list);
}
