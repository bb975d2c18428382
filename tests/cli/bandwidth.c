/* On described machines, where time is virtual and so the rates are exact. */
#include "tests/cli/binary.h"

static const Json *measure(const char *machine) {
    write_text("machine", machine);
    return ringtrain_json("bandwidth --machine machine --size 2M");
}

/* NaN for null. */
static double cell(const Json *result, const char *matrix, const char *way, int from, int to) {
    const Json *value = &member_array(json_member(result, matrix), way)->items[from].items[to];
    return value->type == JSON_NUMBER ? value->number : NAN;
}

static const char *mapping(const Json *result, int from, int to) {
    return member_array(result, "connectivity")->items[from].items[to].text;
}

static double entry(const Json *result, const char *table, int row, const char *key) {
    return member_number(&member_array(result, table)->items[row], key);
}

TEST(bandwidth_measures_each_link_beside_its_promise) {
    const Json *result = measure("socket\n gpu gen3x16\n gpu gen3x16 rate=3GB/s\n gpu gen3x16\nnvlink 0 2 20GB/s\n");
    CHECK_NEAR(cell(result, "unidirectional", "peer", 0, 1), 3, 0.05);
    CHECK_NEAR(cell(result, "unidirectional", "peer_expected", 0, 1), 12, 0);
    CHECK_NEAR(cell(result, "unidirectional", "peer", 2, 0), 20, 0.6);
    CHECK_NEAR(cell(result, "unidirectional", "host", 2, 0), 12, 0.3);
    CHECK_NEAR(cell(result, "bidirectional", "host", 1, 2), 6, 0.1);
    CHECK_NEAR(cell(result, "bidirectional", "peer_expected", 0, 2), 40, 0);
    CHECK(cell(result, "latency_us", "host", 0, 1) > 2 * cell(result, "latency_us", "peer", 0, 1));
    CHECK_NEAR(entry(result, "host_links", 1, "download"), 3, 0.05);
    CHECK_CONTAINS(ringtrain_ok("bandwidth --machine machine --size 1M")->out, "25% of the 12 expected");
    CHECK_CONTAINS(ringtrain_ok("bandwidth --machine machine --size 1K --csv")->out, "\nunidirectional,peer,0,1,,");
}

TEST(bandwidth_sees_shared_uplinks_and_far_memory) {
    const Json *result = measure("peer-access none\ninterconnect 4GB/s\n"
                                 "socket\n switch gen3x16\n  gpu gen3x16 idle-generation=1\n  gpu gen3x16\n"
                                 "socket\n gpu gen3x16\n");
    CHECK_CONTAINS(mapping(result, 0, 1), "none");
    CHECK(isnan(cell(result, "unidirectional", "peer", 0, 1)));
    CHECK_EQUAL(member_array(result, "host_links")->count, 6);
    CHECK_NEAR(entry(result, "host_links", 0, "upload"), 12, 0.3);
    CHECK_NEAR(entry(result, "host_links", 0, "upload_together"), 6, 0.2);
    CHECK_EQUAL(entry(result, "host_links", 0, "link_generation"), 3);
    CHECK_EQUAL(entry(result, "host_links", 1, "numa_node"), 1);
    CHECK_NEAR(entry(result, "host_links", 1, "upload"), 4, 0.1);
    CHECK_NEAR(entry(result, "ring", 0, "host_expected"), 6, 0);
    CHECK(entry(result, "ring", 0, "host") < 0.8 * cell(result, "unidirectional", "host", 0, 1));
}

static void check_fault(const char *settings, const char *verdict) {
    char machine[128];
    snprintf(machine, sizeof machine, "socket\n gpu gen3x16\n gpu gen3x16 %s\n", settings);
    const Json *result = measure(machine);
    CHECK_CONTAINS(mapping(result, 0, 1), verdict);
    CHECK_CONTAINS(mapping(result, 1, 0), "works");
    CHECK(isnan(cell(result, "unidirectional", "peer", 0, 1)) && isnan(cell(result, "bidirectional", "peer", 1, 0)));
    CHECK_NEAR(cell(result, "unidirectional", "host", 0, 1), 12, 0.3);
}

TEST(bandwidth_is_not_fooled_by_a_mapping_that_lies) {
    check_fault("fault=zeros", "corrupts");
    check_fault("fault=corrupt fault-after=8MB", "corrupts");
}

TEST(bandwidth_outlives_a_mapping_that_hangs_after_its_probe) { check_fault("fault=hang fault-after=1MB", "hangs"); }

static void check_devices(const char *flags, int count) {
    const Json *result = ringtrain_json("bandwidth %s", flags);
    CHECK_EQUAL(member_array(result, "ring")->count, count > 1 ? count : 0);
    CHECK(entry(result, "host_links", 0, "upload") > 0);
    for (int to = 0; to < count; to++) {
        CHECK_CONTAINS(mapping(result, 0, to), "works");
        CHECK(cell(result, "unidirectional", "peer", 0, to) > 0 && cell(result, "latency_us", "host", 0, to) > 0);
    }
}

TEST(bandwidth_takes_one_device_or_slices) {
    check_devices("--devices sim --workers 1 --size 64K", 1);
    check_devices("--devices sim --workers 3 --split 3 --size 64K", 3);
}

TEST(bandwidth_runs_on_a_gpu) {
    skip_without_gpu();
    check_devices("--devices 0", 1);
    check_devices("--devices 0,0", 2);
}
