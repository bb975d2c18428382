/* Each cause is planted on a described machine, whose virtual clock makes the findings the same on every host. */
#include "tests/cli/binary.h"

#define GPU " gpu gen3x16\n"
#define PAIR " switch gen3x16\n " GPU " " GPU

/* Quick to plan, with enough computing to hide its exchange on a sound machine. */
static const char MODEL[] = "input 1x16x16\ndefaults batch-size=1024\nconv out=128 kernel=3 pad=1\nrelu\n"
                            "conv out=128 kernel=5 pad=2\nrelu\nmaxpool kernel=2\nlinear out=32\nlinear out=classes\n";

static const Json *examine(const char *machine, const char *flags) {
    write_text("machine", machine);
    write_text("model", MODEL);
    return ringtrain_json("doctor --machine machine --model model --data synthetic %s", flags);
}

static const Json *finding(const Json *result, int rank) { return &member_array(result, "findings")->items[rank]; }

/* All the findings, in their order: "narrow-link 2; slow-gpu 0 1; ". */
static void check_findings(const Json *result, const char *wanted) {
    char got[512] = "";
    int length = 0;
    for (int i = 0; i < member_array(result, "findings")->count; i++) {
        const Json *gpus = member_array(finding(result, i), "gpus");
        length += sprintf(got + length, "%s%s", i ? "; " : "", member_text(finding(result, i), "id"));
        for (int j = 0; j < gpus->count; j++) length += sprintf(got + length, " %g", gpus->items[j].number);
        CHECK(*member_text(finding(result, i), "message") && *member_text(finding(result, i), "advice"));
    }
    if (strcmp(got, wanted) != 0) FAIL("found '%s', not '%s'", got, wanted);
}

static const Json *expect(const char *wanted, const char *machine) {
    const Json *result = examine(machine, "");
    check_findings(result, wanted);
    return finding(result, 0);
}

static bool is_unknown(const Json *result, const char *id) {
    const Json *unknown = member_array(result, "unknown");
    for (int i = 0; i < unknown->count; i++)
        if (strcmp(member_text(&unknown->items[i], "id"), id) == 0) return true;
    return false;
}

TEST(healthy_machines_raise_nothing) {
    expect("", "socket\n gpu gen5x16\n");
    expect("", "socket\n gpu gen3x16 idle-generation=1 best-link=gen4x16\n" GPU);
    expect("", "iommu passthrough\nsocket\n" PAIR "socket\n" GPU);
    expect("", "iommu translating\nsocket\n switch gen3x16\n " GPU " " GPU " " GPU "nvswitch 240GB/s\n");
    check_findings(ringtrain_json("doctor --devices sim --workers 3 --split 3"), "");
    check_findings(ringtrain_json("doctor --devices sim"), "");
}

TEST(a_dgx1_is_healthy) { check_findings(ringtrain_json("doctor --machine %s", test_data("topo/dgx1-v100.txt")), ""); }

TEST(a_narrow_slot_or_a_chipset_is_a_narrow_link) {
    CHECK_CONTAINS(member_text(expect("narrow-link 1", "socket\n" GPU " gpu gen3x4\n" GPU), "message"), "Gen3 x4");
    CHECK_CONTAINS(member_text(expect("narrow-link 0", "socket\n switch gen3x4\n " GPU GPU), "message"), "chipset");
    check_findings(examine("socket\n" GPU GPU " gpu gen3x1\n", "--devices 2,0"), "narrow-link 2");
}

TEST(a_link_below_its_promise_is_slow) {
    expect("slow-link 2", "socket\n" GPU GPU " gpu gen3x16 rate=4GB/s\n");
    expect("slow-link 0", "socket\n gpu gen1x16\n" GPU);
    expect("slow-link 1", "socket\n gpu gen4x16\n" GPU);
    expect("slow-link 0 1", "socket\n gpu 3.32GB/s\n gpu 3.32GB/s\n");
}

TEST(the_cheap_board_is_told_about_numa_mode) {
    const Json *result = examine("peer-access none\nsocket memory-rate=6.64GB/s\n" GPU GPU, "");
    check_findings(result, "slow-link 0 1; no-peer-access 0 1");
    CHECK_CONTAINS(member_text(finding(result, 0), "message"), "against Gen3 x16's 12");
    CHECK_CONTAINS(member_text(finding(result, 0), "message"), "GPU 0 to GPU 1 it is 3.3");
    CHECK_CONTAINS(member_text(finding(result, 0), "advice"), "firmware, check the NUMA mode");
}

/* Four cards without peer access, behind a host whose memory carries less than one of their links. */
#define CROWDED_HOST                                                                                                   \
    "peer-access none\nsocket memory-rate=11GB/s\n gpu gen4x16\n gpu gen4x16\n gpu gen4x16\n gpu gen4x16\n"

static void check_costs_add_up(const Json *result, const char *step_key, const char *cost_key) {
    double lost_ms = member_number(result, step_key) - member_number(result, "one_worker_step_ms"), sum_ms = 0;
    for (int i = 0; i < member_array(result, "findings")->count; i++)
        sum_ms += member_number(finding(result, i), cost_key);
    CHECK(sum_ms <= 1.001 * lost_ms && sum_ms > 0.8 * lost_ms);
}

TEST(a_host_blocked_behind_slow_memory_is_not_launch_bound) {
    const Json *result = examine(CROWDED_HOST, "--model alexnet --batch-size 64 --sync ring");
    check_findings(result, "slow-link 0 1 2 3; no-peer-access 0 1 2 3");
    CHECK_CONTAINS(member_text(finding(result, 0), "message"), "memory is a shared bottleneck");
    check_costs_add_up(result, "step_ms", "ms_per_step");
    check_costs_add_up(result, "ddp_step_ms", "ddp_ms_per_step");
}

TEST(a_fault_that_ringtrain_hides_is_priced_for_ddp) {
    const char *machine = "socket\n" GPU " gpu gen3x4\n", *flags = "--model alexnet --batch-size 128";
    const Json *slot = finding(examine(machine, flags), 0);
    CHECK(member_number(slot, "ddp_ms_per_step") > 5 + 5 * member_number(slot, "ms_per_step"));
    CHECK_CONTAINS(ringtrain_ok("doctor --machine machine %s", flags)->out, "DDP it would take");
}

static const Json *examine_job(const char *machine, const char *flags) {
    write_text("machine", machine);
    return ringtrain_json("doctor --machine machine --gradient-bytes 500MB %s", flags);
}

static const Json *cure(const Json *result, const char *id) {
    const Json *cures = member_array(result, "cures");
    for (int i = 0; i < cures->count; i++)
        if (strcmp(member_text(&cures->items[i], "id"), id) == 0) return &cures->items[i];
    FAIL("no cure %s", id);
}

TEST(each_cure_for_a_foreign_job_gains_what_it_promises) {
    const char *machine = "socket\n" GPU " gpu gen3x4\n" GPU;
    const Json *result = examine_job(machine, "--step-ms 100 --devices 0,1");
    check_findings(result, "narrow-link 1");
    double step_ms = member_number(result, "step_ms");
    CHECK_NEAR(member_number(result, "exchange_ms"), 500 / 3.0, 10);
    CHECK_NEAR(member_number(finding(result, 0), "ddp_ms_per_step"), member_number(finding(result, 0), "ms_per_step"),
               0);

    double moved = step_ms / member_number(examine_job(machine, "--step-ms 100 --devices 0,2"), "step_ms");
    CHECK_NEAR(member_number(cure(result, "narrow-link"), "ddp_speedup"), moved, 0.02);
    CHECK_NEAR(member_number(cure(result, "other-gpus"), "ddp_speedup"), moved, 0.02);
    CHECK_CONTAINS(member_text(cure(result, "other-gpus"), "description"), "--devices 0,2");
    double doubled = 2 * step_ms / member_number(examine_job(machine, "--step-ms 200 --devices 0,1"), "step_ms");
    CHECK_NEAR(member_number(cure(result, "larger-batch"), "ddp_speedup"), doubled, 0.02);
    CHECK_NEAR(member_number(cure(result, "accumulation"), "ddp_speedup"), 4 * step_ms / (300 + step_ms), 0.02);
    CHECK(member_number(cure(result, "16-bit-gradients"), "ddp_speedup") > 1.5);
}

TEST(a_parameter_server_is_told_to_become_a_ring) {
    const char *machine = "socket\n" GPU GPU GPU GPU;
    const Json *chief = examine_job(machine, "--step-ms 100 --sync chief");
    double gain = member_number(chief, "step_ms") / member_number(examine_job(machine, "--step-ms 100"), "step_ms");
    CHECK(gain > 1.5);
    CHECK_NEAR(member_number(cure(chief, "exchange"), "ddp_speedup"), gain, 0.02);
}

TEST(nccl_is_told_to_avoid_bad_mappings) {
    const Json *slow =
        cure(examine_job("socket\n" GPU " gpu gen3x16 peer-rate=2GB/s\n", "--step-ms 100"), "nccl-setting");
    CHECK_CONTAINS(member_text(slow, "description"), "NCCL_P2P_DISABLE=1");
    CHECK(member_number(slow, "ddp_speedup") > 2);
    const Json *corrupt =
        examine_job("socket\n" GPU GPU " gpu gen3x16 fault=corrupt\nnvlink 0 1 50GB/s\n", "--step-ms 100");
    CHECK_CONTAINS(member_text(finding(corrupt, 0), "advice"), "NCCL_P2P_LEVEL=NVL");
    CHECK(!strstr(member_text(finding(corrupt, 0), "advice"), "NVLink"));
}

TEST(a_bad_nvlink_gets_advice_about_nvlink) {
    const Json *bad = expect("peer-corrupt 1", "socket\n" GPU " gpu gen3x16 fault=corrupt\nnvlink 0 1 50GB/s\n");
    CHECK_CONTAINS(member_text(bad, "advice"), "reseat the bridge");
    CHECK(!strstr(member_text(bad, "advice"), "iommu"));
}

TEST(a_display_card_is_to_be_left_out) {
    const Json *result = examine("socket\n gpu gen3x16 speed=0.1\n" GPU GPU, "");
    CHECK_CONTAINS(member_text(finding(result, 0), "advice"), "Leave it out");
    CHECK_CONTAINS(member_text(cure(result, "other-gpus"), "description"), "--devices 1,2");
    CHECK_NEAR(member_number(cure(result, "other-gpus"), "speedup"), 2 / 0.3, 0.5);
}

TEST(a_link_costs_what_the_exchange_leaves_exposed) {
    const char *machine = "socket\n" GPU " gpu gen3x4\n", *flags = "--sync ring --no-overlap";
    double healthy_ms = member_number(examine("socket\n" GPU GPU, flags), "step_ms");
    const Json *result = examine(machine, flags);
    double lost_ms = member_number(result, "step_ms") - healthy_ms;
    CHECK_NEAR(member_number(finding(result, 0), "ms_per_step"), lost_ms, 0.05 * lost_ms);
    CHECK(member_number(finding(examine(machine, ""), 0), "ms_per_step") < lost_ms / 2);
}

TEST(a_crowded_switch_is_a_shared_uplink) {
    expect("shared-uplink 1 2 3", "socket\n" GPU PAIR " " GPU);
    const Json *staged = examine("peer-access none\nsocket\n" PAIR, "");
    check_findings(staged, "no-peer-access 0 1; shared-uplink 0 1");
}

TEST(memory_on_the_other_socket_is_remote) {
    expect("remote-numa 1", "interconnect 5GB/s\nsocket\n gpu gen3x16\n gpu gen3x16 host-memory=1\nsocket\n");
}

TEST(missing_peer_access_is_named_where_the_ring_needs_it) {
    expect("no-peer-access 0 1", "peer-access none\nsocket\n" GPU GPU);
    check_findings(examine("peer-access socket\nsocket\n" GPU GPU "socket\n" GPU, "--workers 2"), "");
}

TEST(a_lying_mapping_is_blamed_on_its_receiver) {
    expect("peer-corrupt 1", "socket\n" GPU " gpu gen3x16 fault=corrupt\n" GPU);
    expect("peer-corrupt 0", "socket\n gpu gen3x16 fault=zeros fault-after=1MB\n" GPU);
}

TEST(a_hanging_mapping_is_found) { expect("peer-hang 2", "socket\n" GPU GPU " gpu gen3x16 fault=hang\n"); }

TEST(a_mapping_that_hangs_late_leaves_the_rest_unknown) {
    const Json *result = examine("socket\n gpu gen3x16 fault=hang fault-after=1MB\n" GPU, "");
    check_findings(result, "peer-hang 0");
    CHECK(is_unknown(result, "slow-gpu"));
}

TEST(a_mapping_can_be_slower_than_the_host) {
    expect("peer-slower 1", "socket\n" GPU " gpu gen3x16 peer-rate=2GB/s\n" GPU);
}

TEST(a_translating_iommu_is_named_and_a_silent_one_is_unknown) {
    expect("iommu", "iommu translating\nsocket\n" GPU GPU);
    CHECK(is_unknown(examine("socket\n" GPU GPU, ""), "iommu"));
}

TEST(a_hot_card_is_throttling_once_it_has_had_time) {
    const char *machine = "socket\n" GPU " gpu gen3x16 throttle=0.6 throttle-after=10s\n";
    expect("", machine);
    const Json *result = examine(machine, "--seconds 15");
    check_findings(result, "throttling 1");
    CHECK_CONTAINS(member_text(finding(result, 0), "message"), "900 of 1500 MHz (thermal)");
}

TEST(a_slow_gpu_costs_what_the_others_wait) {
    const Json *result = examine("socket\n" GPU GPU " gpu gen3x16 speed=0.7\n", "");
    check_findings(result, "slow-gpu 2");
    double lost_ms = member_number(result, "step_ms") - member_number(result, "one_worker_step_ms");
    CHECK_NEAR(member_number(finding(result, 0), "ms_per_step"), lost_ms, 0.1 * lost_ms);
}

TEST(a_gpu_that_outruns_its_uploads_is_input_bound) {
    const char *machine = "launch-cost 0.1us\nsocket\n gpu gen3x16 speed=1000\n";
    check_findings(examine(machine, "--model resnet18 --stream"), "input-bound");
    check_findings(examine(machine, "--model resnet18"), "");
}

TEST(a_slow_host_is_launch_bound) {
    const Json *result = examine("launch-cost 50ms\nsocket\n" GPU, "");
    check_findings(result, "launch-bound");
    CHECK(is_unknown(result, "slow-link"));
}

TEST(a_tiny_model_is_too_small_to_scale) {
    check_findings(examine("launch-cost 0.01us\nsocket\n" GPU GPU, "--model softmax"), "too-small-to-scale");
}

TEST(findings_are_ranked_by_their_cost) {
    check_findings(examine("socket\n gpu gen3x8\n gpu gen3x16 speed=0.5\n", ""), "slow-gpu 1; narrow-link 0");
    check_findings(examine("socket\n gpu gen3x1\n gpu gen3x16 speed=0.85\n", "--model alexnet --batch-size 32"),
                   "narrow-link 0; slow-gpu 1");
}

TEST(a_model_that_does_not_fit_leaves_training_unknown) {
    const Json *result = examine("socket\n gpu gen3x4 memory=64MiB\n", "");
    check_findings(result, "narrow-link 0");
    CHECK(is_unknown(result, "throttling"));
}

TEST(a_devices_name_stays_text) {
    const Json *result = examine("socket\n" GPU " gpu gen3x16 speed=0.5 name==<script>\"x\n", "");
    CHECK_CONTAINS(member_text(finding(result, 0), "message"), "(=<script>\"x)");
    CHECK_CONTAINS(ringtrain_ok("doctor --machine machine --model model --data synthetic --csv")->out,
                   ",\"GPU 1 (=<script>\"\"x) ");
}

/* What is wrong with a real machine is not for a test to say, but one card has no peers to quarrel with. */
TEST(doctor_examines_a_gpu) {
    skip_without_gpu();
    const Json *result = ringtrain_json("doctor --devices 0 --model lenet");
    CHECK(member_number(result, "step_ms") > 0);
    CHECK(is_unknown(result, "slow-gpu") && !is_unknown(result, "launch-bound"));
}
