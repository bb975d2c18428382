/* The clock is virtual, so these figures are the same on every host. */
#include "base/heap.h"
#include "tests/cli/binary.h"

/* Like VGG16, it has few parameters where it computes and many where it does not, but its input is quick to make. */
static const char MODEL[] = "input 1x16x16\n"
                            "conv out=256 kernel=3 pad=1\nrelu\nconv out=256 kernel=3 pad=1\nrelu\nmaxpool kernel=2\n"
                            "linear out=2048\nrelu\nlinear out=classes\n";

static const char TREE[] = "GPU0 X PIX PHB PHB SYS SYS SYS SYS\nGPU1 PIX X PHB PHB SYS SYS SYS SYS\n"
                           "GPU2 PHB PHB X PIX SYS SYS SYS SYS\nGPU3 PHB PHB PIX X SYS SYS SYS SYS\n"
                           "GPU4 SYS SYS SYS SYS X PIX PHB PHB\nGPU5 SYS SYS SYS SYS PIX X PHB PHB\n"
                           "GPU6 SYS SYS SYS SYS PHB PHB X PIX\nGPU7 SYS SYS SYS SYS PHB PHB PIX X\n";

static const Json *forecast(const char *machine, const char *flags) {
    write_text("model", MODEL);
    write_text("machine", machine);
    return ringtrain_json("forecast --model model --data synthetic --machine machine %s", flags);
}

static double rate(const Json *result, int row) {
    return member_number(&member_array(result, "rows")->items[row], "images_per_second");
}

TEST(the_chief_stalls_on_a_tree_and_auto_does_not) {
    const Json *chief = forecast(TREE, "--model vgg16 --resident --one-gpu 83 --workers 1,4,8 --sync chief");
    CHECK_NEAR(rate(chief, 0), 83, 0.2);
    CHECK_NEAR(rate(chief, 1) / rate(chief, 0), 3.5, 0.5);
    CHECK_NEAR(rate(chief, 2) / rate(chief, 1), 1, 0.25);
    CHECK_CONTAINS(member_array(chief, "assumptions")->items[1].text, "guesses");
    CHECK_NEAR(rate(forecast(TREE, "--model vgg16 --resident --one-gpu 83 --workers 8"), 0) / 83, 7.8, 0.2);
}

TEST(a_ring_without_overlap_adds_its_bytes_over_the_rate) {
    double parameters = 2560 + 590080 + (16384 + 1) * 2048.0 + (2048 + 1) * 1000.0, compute_seconds = 64 / 400.0;
    const char *machine = "socket\n gpu 1GB/s\n gpu 1GB/s\n gpu 1GB/s\n gpu 1GB/s\n";
    const char *flags = "--one-gpu 400 --workers 4 --sync ring --no-overlap --resident";
    double want = 4 * 64 / (compute_seconds + 1.5 * 4 * parameters / 1e9), got = rate(forecast(machine, flags), 0);
    CHECK_NEAR(got, 0.97 * want, 0.03 * want); /* the sums and the update take a little too */
    CHECK_NEAR(rate(forecast(machine, flags), 0), got, 0);
}

static double cluster_step_ms(const char *network, int workers) {
    char *machine = heap_format("hosts 4\nnetwork %s\nsocket\n gpu 200GB/s\n gpu 200GB/s\n", network);
    char *flags = heap_format("--one-gpu 400 --workers %d --sync ring --no-overlap --resident", workers);
    double images_per_second = rate(forecast(machine, flags), 0);
    free(machine);
    free(flags);
    return 1e3 * workers * 64 / images_per_second;
}

/* However many workers a host has, its link carries 2 (hosts - 1) / hosts of the gradient. */
TEST(a_slower_network_adds_the_gradient_once_per_host) {
    double megabytes = 4e-6 * (2560 + 590080 + (16384 + 1) * 2048.0 + (2048 + 1) * 1000.0);
    CHECK_NEAR(cluster_step_ms("4Gb/s", 4) - cluster_step_ms("8Gb/s", 4), megabytes, 0.02 * megabytes);
    CHECK_NEAR(cluster_step_ms("4Gb/s", 8) - cluster_step_ms("8Gb/s", 8), 1.5 * megabytes, 0.03 * megabytes);
}

TEST(a_narrower_slot_is_slower_even_alone) {
    double last[2] = {INFINITY, INFINITY};
    for (int width = 16; width >= 4; width /= 2) {
        char *machine = heap_format("peer-access none\nsocket\n gpu gen3x%d\n gpu gen3x16\n", width);
        const Json *result = forecast(machine, "--one-gpu 4000 --sync ring");
        for (int row = 0; row < 2; row++) {
            CHECK(rate(result, row) < last[row]);
            last[row] = rate(result, row);
        }
        free(machine);
    }
}

TEST(a_slow_gpu_sets_the_pace_and_a_faulty_one_is_avoided) {
    const Json *result = forecast("socket\n gpu gen4x16 speed=0.5\n gpu gen4x16 fault=hang\n", "--one-gpu 400");
    CHECK_NEAR(rate(result, 0), 200, 1);
    CHECK_NEAR(rate(result, 1), 400, 20);
    result = forecast("socket\n gpu gen4x16\n gpu gen4x16 speed=0.1\n gpu gen4x16\n", "--workers 3");
    CHECK_CONTAINS(member_array(result, "assumptions")->items[2].text, "leave it out: --devices 0,2");
}

static double foreign_step_ms(const char *flags) {
    write_text("machine", "socket\n gpu 1GB/s\n gpu 1GB/s\n gpu 1GB/s\n gpu 1GB/s\n");
    const Json *result = ringtrain_json("forecast --machine machine --workers 4 --gradient-bytes 262.144MB %s", flags);
    return member_number(member_array(result, "rows")->items, "step_ms");
}

/* Ten buckets, and each link carries one and a half times their bytes. */
TEST(a_foreign_job_is_forecast_from_two_numbers) {
    double exchange_ms = 1.5 * 262.144, noise_ms = 0.03 * exchange_ms;
    CHECK_NEAR(foreign_step_ms("--step-ms 300 --no-overlap"), 300 + exchange_ms, noise_ms);
    CHECK_NEAR(foreign_step_ms("--step-ms 300"), 120 + exchange_ms, noise_ms);
    CHECK_NEAR(foreign_step_ms("--step-ms 3000"), 3000 + exchange_ms / 10, noise_ms);
    CHECK_NEAR(foreign_step_ms("--step-ms 300 --input-bytes 500MB"), 500 + exchange_ms, 3 * noise_ms);
    ringtrain_refuses("needs both", "forecast --gradient-bytes 1G");
    ringtrain_refuses("--model does not go", "doctor --gradient-bytes 1G --step-ms 5 --model vgg16");
}

TEST(forecast_measures_the_devices_that_it_is_given) {
    const Json *result = ringtrain_json("forecast --model softmax --devices sim --workers 1,2");
    CHECK_EQUAL(member_array(result, "rows")->count, 2);
    CHECK_CONTAINS(member_array(result, "assumptions")->items[0].text, "measured on 2 simulated GPUs");
}

TEST(forecast_refuses_what_cannot_be) {
    write_text("machine", "socket\n gpu gen3x16\n");
    ringtrain_refuses("only 1", "forecast --model softmax --data synthetic --machine machine --workers 1-2");
    ringtrain_refuses("cannot reach", "forecast --model softmax --data synthetic --machine machine --one-gpu 1e9");
}
