#include "tests/cli/binary.h"

static const char *const SHARED_UPLINK = "socket\n  switch 20GB/s\n"
                                         "    gpu gen4x16\n    gpu gen4x16\n    gpu gen4x16\n    gpu gen4x16\n";

TEST(allreduce_has_the_columns_and_units_of_nccl_tests) {
    const Json *rows = member_array(ringtrain_json("allreduce --devices sim -g 3 -b 8 -e 32K -f 64 -n 2 -w 1"), "rows");
    CHECK_EQUAL(rows->count, 3);
    for (int i = 0; i < rows->count; i++) {
        const Json *row = &rows->items[i];
        double size = member_number(row, "size"), algbw = member_number(row, "algbw");
        CHECK_EQUAL(size, 8 << 6 * i);
        CHECK_EQUAL(member_number(row, "wrong"), 0);
        CHECK_NEAR(algbw, size / member_number(row, "time_us") / 1e3, 1e-6 * algbw);
        CHECK_NEAR(member_number(row, "busbw"), algbw * 4 / 3, 1e-6 * algbw);
    }
    CHECK_CONTAINS(ringtrain_ok("allreduce --devices sim -e 16 --algorithm one-hop")->out, "# Avg bus bandwidth");
}

/* On the virtual clock, where four edges share 20 GB/s. */
TEST(the_ring_through_the_host_nears_the_raw_copy_rate) {
    write_text("uplink.machine", SHARED_UPLINK);
    const Json *result =
        ringtrain_json("allreduce --machine uplink.machine --transport host -b 16M -n 1 -w 0 -c 0 --algorithm ring");
    double raw = member_number(result, "raw_copy_rate");
    CHECK_NEAR(raw, 5, 0.25);
    CHECK_NEAR(member_number(&member_array(result, "rows")->items[0], "busbw"), 0.95 * raw, 0.05 * raw);
}

TEST(allreduce_counts_what_goes_wrong_after_the_probe) {
    write_text("failing.machine", "socket\n  gpu gen3x16\n  gpu gen3x16 fault=zeros fault-after=1MB\n");
    const Outcome *outcome = ringtrain("allreduce --machine failing.machine --transport peer -b 256K -e 1M -n 4");
    CHECK_EQUAL(outcome->status, STATUS_FAILED);
    CHECK_CONTAINS(outcome->err, "elements were wrong");
}

/* Plays the printed schedule: held[worker][chunk] has a bit for each worker whose values are in it. */
TEST(the_explained_steps_make_an_all_reduce) {
    enum { WORKERS = 4 };
    const Json *rows = member_array(ringtrain_json("allreduce --explain --devices sim -g %d", WORKERS), "rows");
    CHECK_EQUAL(rows->count, 2 * (WORKERS - 1) * WORKERS);
    int held[WORKERS][WORKERS];
    for (int i = 0; i < WORKERS * WORKERS; i++) held[i / WORKERS][i % WORKERS] = 1 << i / WORKERS;
    for (const Json *row = rows->items; row < rows->items + rows->count; row++) {
        int chunk = (int)member_number(row, "chunk"), sent = held[(int)member_number(row, "from")][chunk];
        int *kept = &held[(int)member_number(row, "to")][chunk];
        *kept = strcmp(member_text(row, "phase"), "all-gather") == 0 ? sent : *kept + sent;
    }
    for (int i = 0; i < WORKERS * WORKERS; i++) CHECK_EQUAL(held[i / WORKERS][i % WORKERS], (1 << WORKERS) - 1);
}

TEST(allreduce_refuses_what_it_cannot_do) {
    ringtrain_refuses("is more than --maxbytes", "allreduce -b 1M -e 1K");
    ringtrain_refuses("float", "allreduce -d half");
    ringtrain_refuses("sum", "allreduce -o max");
    ringtrain_ok("allreduce --devices sim -e 8 -d float -o sum");
    ringtrain_refuses("--explain", "allreduce --explain --algorithm one-hop");
}
