/* Ranks do what one process does. */
#include "base/counting.h"
#include "base/file.h"
#include "base/heap.h"
#include "data/safetensors.h"
#include "tests/cli/fixtures.h"
#include "tests/ranks/cluster.h"

#define TRAIN "train --devices sim --batch-size 4 --steps 6 --no-eval --lr 0.01 "

/* Under --sync auto, `wide` travels as factors, `middle` is sharded, and the rest takes one hop. */
static const char WIDE_MODEL[] = "input 1x28x28\nlinear wide out=400\nrelu\nlinear middle out=512\nrelu\n"
                                 "linear last out=classes\n";

static float *values_of(const StoredTensor *tensor) {
    CHECK(tensor);
    float *values = NEW(float, stored_values(tensor));
    stored_to_floats(tensor, values);
    return values;
}

static void check_weights_near(const char *path, const char *reference_path) {
    Safetensors file, reference;
    Error error;
    CHECK_OK(safetensors_read(path, &file, &error) && safetensors_read(reference_path, &reference, &error), error);
    for (const StoredTensor *tensor = reference.tensors; tensor < reference.tensors + reference.tensor_count;
         tensor++) {
        float *got = values_of(safetensors_find(&file, tensor->name)), *want = values_of(tensor);
        for (int64_t i = 0; i < stored_values(tensor); i++) CHECK_NEAR(got[i], want[i], 1e-6);
        free(got);
        free(want);
    }
    safetensors_free(&file);
    safetensors_free(&reference);
}

static void check_schemes_match_six_workers(const char *workers_flag, const char *saved_path) {
    static const char *const syncs[] = {"auto", "ring", "chief"};
    for (int i = 0; i < COUNT_OF(syncs); i++) {
        const Json *result =
            ringtrain_json(TRAIN "--model wide.model %s --sync %s --save disk/weights", workers_flag, syncs[i]);
        CHECK_EQUAL(member_array(result, "replica_checksums")->count, 6);
        check_weights_near(saved_path, "six");
    }
}

static void train_six_workers(void) {
    write_text("wide.model", WIDE_MODEL);
    ringtrain_ok(TRAIN "--model wide.model --workers 6 --save six");
}

TEST(three_ranks_of_two_equal_six_workers) {
    train_six_workers();
    cluster_of_ranks(3);
    setenv("RINGTRAIN_SIM_SEED", "5", 1); /* so that a missing wait shows */
    Error error;
    CHECK_OK(file_make_folders("disk", &error), error);
    check_schemes_match_six_workers("--workers 2", "disk/weights");
}

TEST(unlike_hosts_equal_six_workers) {
    train_six_workers();
    cluster_of_hosts("abac");
    cluster_add_flags(0, "--workers 2");
    cluster_add_flags(1, "--workers 2");
    check_schemes_match_six_workers("--workers 1", "disk-a/weights");
    CHECK(!file_exists("disk-b/weights"));
}

/* Wide enough for the links to be timed, on cards so slow that there is time to shard it. */
TEST(ranks_shard_factors_as_one_process_does) {
    write_text("slow.machine", "socket\n  gpu gen3x16 compute=0.001TFLOP/s\n  gpu gen3x16 compute=0.001TFLOP/s\n");
    write_text("wider.model",
               "input 1x28x28\nconv out=8 kernel=3 pad=1\nrelu\nlinear out=672\nrelu\nlinear out=classes\n");
    const char *command = "train --machine slow.machine --model wider.model --batch-size 4 --steps 3 --no-eval";
    const Json *alone = ringtrain_json("%s --workers 2", command);
    cluster_of_ranks(2);
    const Json *together = ringtrain_json("%s --workers 1", command);
    CHECK_CONTAINS(member_text(together, "exchange"), "sharded factors");
    CHECK_CONTAINS(final_checksum(together), final_checksum(alone));
}

TEST(evaluation_and_batchnorm_match_one_process) {
    write_text("norm.model",
               "input 1x28x28\nconv c out=4 kernel=4 stride=4\nbatchnorm n\nrelu\nlinear fc out=classes\n");
    const char *command = "train --devices sim --model norm.model --batch-size 8 --steps 40 --sync ring";
    const Json *alone = ringtrain_json("%s --workers 2", command);
    cluster_of_ranks(2);
    const Json *together = ringtrain_json("%s --workers 1 --profile", command);
    CHECK_CONTAINS(final_checksum(together), final_checksum(alone));
    CHECK_NEAR(member_number(together, "test_accuracy"), member_number(alone, "test_accuracy"), 0);
    CHECK_NEAR(member_number(together, "final_loss"), member_number(alone, "final_loss"), 0);
}

TEST(features_the_best_epoch_and_each_class_match_one_process) {
    write_csv_set("set", 3, 20);
    write_text("two.model", "input 1x8x8\nconv c out=8 kernel=3\nrelu\nlinear fc out=classes\n");
    const char *command =
        "train --devices sim --model two.model --data set --batch-size 8 --epochs 4 --lr 0.003 --sync chief "
        "--freeze backbone --keep best --class-weights 1,2,3";
    const Json *alone = ringtrain_json("%s --workers 2", command);
    cluster_of_ranks(2);
    const Json *together = ringtrain_json("%s --workers 1", command);
    CHECK_CONTAINS(final_checksum(together), final_checksum(alone));
    CHECK_NEAR(member_number(together, "best_epoch"), member_number(alone, "best_epoch"), 0);
    for (int i = 0; i < 3; i++)
        CHECK_NEAR(member_number(&member_array(together, "classes")->items[i], "f1"),
                   member_number(&member_array(alone, "classes")->items[i], "f1"), 0);
}

/* The second rank's half of the machine is the slow one. */
TEST(ranks_divide_a_machine_and_balance_it) {
    write_text("test.machine", "socket\n gpu gen3x16 speed=0.01\n gpu gen3x16 speed=0.01\n"
                               " gpu gen3x16 speed=0.005\n gpu gen3x16 speed=0.005\n");
    cluster_of_ranks(2);
    const Json *shares = member_array(
        ringtrain_json("train --machine test.machine --batch-size 24 --steps 3 --no-eval --balance"), "shares");
    CHECK_EQUAL(shares->count, 4);
    for (int i = 0; i < 4; i++) CHECK_NEAR(shares->items[i].number, i < 2 ? 32 : 16, 2);
}

TEST(scale_adds_a_rank_in_each_row) {
    cluster_of_ranks(3);
    const Json *rows =
        member_array(ringtrain_json("scale --devices sim --model softmax --workers 1,2 --steps 4 --repeats 1"), "rows");
    CHECK_EQUAL(rows->count, 4);
    for (int i = 0; i < 4; i++) {
        CHECK_EQUAL(member_number(&rows->items[i], "workers"), i ? 2 * i : 1);
        CHECK(member_number(&rows->items[i], "images_per_second") > 0);
    }
}

TEST(all_reduces_are_right_at_every_size) {
    cluster_of_ranks(3);
    ringtrain_ok("allreduce --devices sim -b 4 -e 2M -f 7 -n 1 -w 0 --piece-bytes 4K --algorithm one-hop");
    const Json *rows =
        member_array(ringtrain_json("allreduce --devices sim -b 4 -e 2M -f 7 -n 1 -w 0 --compare-mpi"), "rows");
    for (int i = 0; i < rows->count; i++) {
        CHECK_EQUAL(member_number(&rows->items[i], "wrong"), 0);
        CHECK(member_number(&rows->items[i], "mpi_time_us") > 0);
    }
}

/* Between two hosts, half goes out to be summed and half as a sum. One ring of all six workers would send 5/3. */
TEST(the_network_carries_each_byte_once_per_host) {
    enum { BYTES = 16 << 20, ALL_REDUCES = 2 };
    cluster_of_hosts("aba");
    ringtrain_ok("allreduce --devices sim --workers 2 -b %d -n %d -w 0", BYTES, ALL_REDUCES - 1);
    CHECK_NEAR(cluster_bytes_sent('a') / ALL_REDUCES / BYTES, 1.05, 0.05);
    CHECK_NEAR(cluster_bytes_sent('b') / ALL_REDUCES / BYTES, 1.05, 0.05);
}

TEST(two_ranks_share_a_gpu) {
    skip_without_gpu();
    const char *command = "train --batch-size 32 --steps 50 --sync ring";
    const Json *alone = ringtrain_json("%s --devices 0,0", command);
    cluster_of_ranks(2);
    CHECK_CONTAINS(final_checksum(ringtrain_json("%s --devices 0", command)), final_checksum(alone));
}

SLOW_TEST(mnist_across_three_hosts) {
    const char *mnist = test_data("mnist");
    cluster_of_hosts("abc");
    const Json *result = ringtrain_json("train --devices sim --data '%s' --workers 2 --batch-size 32", mnist);
    CHECK(member_number(result, "test_accuracy") >= 0.984);
}

TEST(ranks_of_one_host_reach_each_other_over_ipc) {
    train_six_workers();
    cluster_of_ranks(3);
    setenv("RINGTRAIN_SIM_SEED", "3", 1);
    Error error;
    CHECK_OK(file_make_folders("disk", &error), error);
    check_schemes_match_six_workers("--workers 2 --transport peer", "disk/weights");
}

#define PAIR(second) "socket\n gpu gen3x16\n gpu gen3x16 " second "\nnvlink 0 1 50GB/s\n"
#define ON_PAIR "allreduce --machine pair.machine -b 1K -e 4M -f 16 -n 2 -w 0 --piece-bytes 64K"

TEST(ipc_is_chosen_over_nvlink_unless_it_delivers_wrong_data) {
    cluster_of_ranks(2);
    write_text("pair.machine", PAIR(""));
    CHECK_CONTAINS(ringtrain_ok(ON_PAIR)->out, "over CUDA IPC\n");
    CHECK_CONTAINS(ringtrain_ok(ON_PAIR " --transport host")->out, "through the host and MPI");
    write_text("pair.machine", PAIR("fault=corrupt"));
    const Outcome *outcome = ringtrain_ok(ON_PAIR);
    CHECK_CONTAINS(outcome->out, "over CUDA IPC and MPI");
    CHECK_CONTAINS(outcome->err, "to worker 1");
}
