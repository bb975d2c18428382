/* The real provider on several cards, which driver/libcuda.c plays. RINGTRAIN_DIST names a binary of `make dist` to
 * run in place of the usual one. */
#include "runtime/cuda/compiler.h"
#include "tests/cli/binary.h"
#include "tests/hard/shell.h"
#include "tests/ranks/cluster.h"

#include <stdlib.h>

static void install_driver(void) {
    Error error;
    const char *dist = getenv("RINGTRAIN_DIST");
    if (dist) ringtrain_replace(dist);
    else if (!compiler_available(75, &error)) test_skip("%s", error.message);
    CHECK_EQUAL(shell("cc -shared -fPIC -D_GNU_SOURCE -I\"$SOURCE\" \"$SOURCE\"/tests/hard/driver/libcuda.c "
                      "-o libcuda.so.1"),
                0);
    const char *path = getenv("LD_LIBRARY_PATH");
    char folders[4096];
    snprintf(folders, sizeof folders, ".:%s", path ? path : "");
    setenv("LD_LIBRARY_PATH", folders, 1);
}

/* Fails unless the mappings into `card` have the verdict `into_card`, and all the others `otherwise`. */
static void check_mappings(int card, const char *into_card, const char *otherwise) {
    const Json *result = ringtrain_json("bandwidth --size 64K");
    CHECK(!json_member(result, "simulated")->number);
    const Json *rows = member_array(result, "connectivity");
    CHECK_EQUAL(rows->count, 3);
    for (int from = 0; from < 3; from++)
        for (int to = 0; to < 3; to++)
            if (from != to) CHECK_CONTAINS(rows->items[from].items[to].text, to == card ? into_card : otherwise);
}

TEST(the_probe_tests_the_real_cards) {
    install_driver();
    setenv("STANDIN_CARDS", "3", 1);
    setenv("STANDIN_CORRUPT", "1", 1);
    check_mappings(1, "corrupts", "works");
    setenv("STANDIN_EXCLUSIVE", "1", 1);
    check_mappings(1, "corrupts", "works");
    setenv("STANDIN_LONELY", "1", 1);
    check_mappings(1, "unverified", "unverified");
}

/* The kernels do nothing, so the sum is wrong; the banner comes before it. */
TEST(ranks_keep_the_cards_that_slurm_gives_each) {
    cluster_of_ranks(2);
    install_driver();
    CHECK_CONTAINS(ringtrain("allreduce -e 8")->err, "has worker 1");
    setenv("STANDIN_PER_RANK", "1", 1);
    const Outcome *outcome = ringtrain("allreduce -e 8");
    CHECK_CONTAINS(outcome->err, "has workers 2 to 3");
    CHECK_CONTAINS(outcome->err, "GPU 1 at 00fe:03:00.0");
}

TEST(error_802_names_the_fabric_manager) {
    install_driver();
    setenv("STANDIN_INIT", "802", 1);
    ringtrain_refuses("nvidia-fabricmanager", "topo --devices all");
}
