/* The kernels' results are checked by the all-reduces. This checks what lets them run beside a convolution. */
#include "cu/reduce.h"
#include "runtime/cuda/compiler.h"
#include "tests/test.h"

#include <stdlib.h>

enum { HOPPER = 90, SPARE_REGISTERS = 4096, KERNELS = 3 };

static LaunchList plan_all(void) {
    LaunchList list = {.target = {TIER_PORTABLE, .sm_count = 16}};
    reduce_launch(&list, &(ReduceArgs){.count = 1 << 20});
    reduce_launch(&list, &(ReduceArgs){.count = 1 << 20, .add = true});
    sum_all_launch(&list, &(SumAllArgs){.count = 1 << 20, .array_count = 8});
    return list;
}

TEST(reduce_kernels_fit_beside_a_convolution) {
    Error error;
    if (!compiler_available(HOPPER, &error)) test_skip("%s", error.message);
    LaunchList list = plan_all();
    char *log = NULL;
    CHECK_OK(compiler_check(&list, HOPPER, &log, &error), error);
    for (int i = 0; i < KERNELS; i++) CHECK(list.items[i].grid[0] <= 16 && list.items[i].shared_bytes == 0);

    int reports = 0;
    for (const char *at = log; (at = strstr(at, "Used ")); at++, reports++)
        CHECK(strtol(at + strlen("Used "), NULL, 10) * list.items[0].threads <= SPARE_REGISTERS);
    CHECK(reports >= KERNELS);
    CHECK(!strstr(log, "smem"));
    for (const char *at = log; (at = strstr(at, " bytes spill")); at++) CHECK(at[-1] == '0' && at[-2] == ' ');
    free(log);
    launch_list_free(&list);
}
