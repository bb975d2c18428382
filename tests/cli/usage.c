/* Help, and the mistakes that a newcomer makes. Each must exit with 2 and name its cause. */
#include "tests/cli/binary.h"

#include "base/heap.h"
#include "nn/model.h"

#include "tests/cli/fixtures.h"

#include <sys/stat.h>
#include <unistd.h>

TEST(every_command_has_help_with_examples) {
    const char *line = strstr(ringtrain_ok("--help")->out, "Commands:\n");
    CHECK(line);
    char name[32], *manual = heap_copy(ringtrain_ok("--man")->out);
    int count = 0;
    for (; (line = strchr(line, '\n') + 1)[0] == ' ' && sscanf(line, "%31s", name) == 1; count++) {
        const char *help = ringtrain_ok("%s --help", name)->out;
        CHECK_CONTAINS(help, "--json");
        CHECK_CONTAINS(strstr(help, "Examples:"), name);
        CHECK(strcmp(help, ringtrain_ok("help %s", name)->out) == 0);
        CHECK_CONTAINS(strstr(manual, ".SH ringtrain "), name);
    }
    CHECK(count >= 5);
    free(manual);
}

TEST(help_names_every_built_in_model) {
    const char *help = ringtrain_ok("train --help")->out;
    char *names = model_builtin_names();
    for (char *rest, *name = strtok_r(names, ", ", &rest); name; name = strtok_r(NULL, ", ", &rest))
        CHECK_CONTAINS(help, name);
    free(names);
}

TEST(version_is_one_line) { CHECK(strncmp(ringtrain_ok("--version")->out, "ringtrain 0.", 12) == 0); }

TEST(unknown_words) {
    ringtrain_refuses("Usage:", " ");
    ringtrain_refuses("did you mean 'train'?", "trian");
    ringtrain_refuses("a command must come before --epochs", "--epochs 3");
    ringtrain_refuses("did you mean '--batch-size'?", "train --batch_size 8");
    ringtrain_refuses("'mnist' is none", "train mnist");
    ringtrain_refuses("softmax, vgg16", "train --model vgg61");
    ringtrain_refuses("auto|ring|chief|ddp|none", "train --sync nccl");
    ringtrain_refuses("--augment", "train --augment twirl");
    ringtrain_refuses("gpu0", "train --devices gpu0");
}

TEST(malformed_numbers) {
    const char *flags[] = {"--lr 0,1",
                           "--lr nan",
                           "--lr -1",
                           "--epochs 2.5",
                           "--epochs 0",
                           "--steps 1e3",
                           "--batch-size 12x",
                           "--workers 0",
                           "--momentum 9",
                           "--std 0",
                           "--mean 1,,2",
                           "--shares 4,x",
                           "--seed 99999999999999999999",
                           NULL};
    for (const char **flag = flags; *flag; flag++) {
        char *name = heap_format("%.*s: ", (int)strcspn(*flag, " "), *flag);
        ringtrain_refuses(name, "train %s", *flag);
        free(name);
    }
}

TEST(flags_that_disagree) {
    ringtrain_refuses("--resume needs --checkpoint", "train --resume");
    ringtrain_refuses("--nesterov needs a --momentum", "train --nesterov --momentum 0");
    ringtrain_refuses("--mean has 3 numbers", "train --mean 0.1,0.2,0.3");
    ringtrain_refuses("both name same", "train --save same --checkpoint same");
    ringtrain_refuses("--shares", "train --devices sim --shares 1,2,3");
    ringtrain_refuses("--batch-size", "scale --global-batch 8 --batch-size 4");
    ringtrain_refuses("needs --weights", "eval");
    ringtrain_refuses("image", "predict --weights w");
}

TEST(missing_files) {
    const char *lines[] = {"train --data", "train --model", "train --init", "train --machine", "eval --weights", NULL};
    for (const char **line = lines; *line; line++) ringtrain_refuses("no/such thing", "%s 'no/such thing'", *line);
}

TEST(outputs_are_checked_before_training) {
    CHECK(mkdir("folder", 0777) == 0);
    ringtrain_refuses("--save: ", "train --epochs 100000 --save missing/weights");
    ringtrain_refuses("--checkpoint: ", "train --epochs 100000 --checkpoint folder");
    write_text("set.csv", "label,a,b,c,d\n");
    ringtrain_refuses("--save and --data both name", "train --data set.csv --save folder/../set.csv");
    ringtrain_refuses("--checkpoint and --report both name", "train --report new --checkpoint ./new");
    ringtrain_refuses("--report and --machine both name", "scale --machine box --report box");
    ringtrain_ok("train --model softmax --steps 1 --no-eval --devices sim --save softmax");
    ringtrain_ok("train --model softmax --steps 1 --no-eval --devices sim --save softmax");
    ringtrain_refuses("or add --overwrite", "train --init softmax --save softmax");
    ringtrain_ok("train --init softmax --steps 1 --no-eval --devices sim --save softmax --overwrite");
}

TEST(no_output_replaces_an_input_however_it_is_spelt) {
    write_csv_set("set", 2, 4);
    write_text("net", "input 1x8x8\nlinear out=classes\n");
    CHECK(rename("set/test.csv", "rows") == 0 && symlink("../rows", "set/test.csv") == 0);
    ringtrain_refuses("--save and --model both name", "train --model net --save net");
    ringtrain_refuses("--save and --data both name", "train --data rows --save rows");
    ringtrain_refuses("part of --data set", "train --data set --save set/train.csv");
    ringtrain_refuses("part of --data set", "train --data set --report rows --overwrite");
    for (int i = 0; i < 2; i++)
        ringtrain_ok("train --devices sim --model net --data set --save set/w --report set/r.html --trace set/t.json");
}

TEST(names_reach_the_terminal_as_plain_text) {
    const char *name = "a\x1b[2J\xc2\x9b\x9b\xe2\x80\xae\n\xc3\xa9", *plain = "a?[2J????\xc3\xa9";
    ringtrain_refuses(plain, "train --data '%s'", name);
    write_csv_set(name, 2, 4);
    CHECK_CONTAINS(ringtrain_ok("train --devices sim --model softmax --data '%s'", name)->err, plain);
}

static void write_idx(const char *path, int rank, int count, size_t missing_bytes) {
    static uint8_t bytes[16 + 16 * 28 * 28];
    for (size_t i = 0; i < sizeof bytes; i++) bytes[i] = (uint8_t)(i % 10);
    memcpy(bytes, (uint8_t[]){0, 0, 8, rank, 0, 0, 0, count, 0, 0, 0, 28, 0, 0, 0, 28}, 4 + 4 * (size_t)rank);
    test_write_file(path, bytes, 4 + 4 * rank + count * (rank == 3 ? 28 * 28 : 1) - missing_bytes);
}

TEST(cut_files) {
    CHECK(mkdir("set", 0777) == 0);
    write_idx("set/train-images-idx3-ubyte", 3, 16, 0);
    write_idx("set/train-labels-idx1-ubyte", 1, 16, 0);
    ringtrain_ok("train --devices sim --data set --steps 1 --batch-size 4 --save weights --checkpoint state");
    CHECK(truncate("weights", 20000) == 0 && truncate("state", 30) == 0);
    ringtrain_refuses("weights", "train --devices sim --data set --init weights");
    ringtrain_refuses("weights", "eval --devices sim --data set --weights weights");
    ringtrain_refuses("state", "train --devices sim --data set --checkpoint state --resume");
    write_idx("set/train-images-idx3-ubyte", 3, 16, 1);
    ringtrain_refuses("train-images-idx3-ubyte", "train --devices sim --data set");
}

static void check_model_refused(const char *text, const char *cause) {
    write_text("my.model", text);
    ringtrain_refuses(cause, "train --devices sim --model my.model");
}

TEST(models_that_do_not_fit) {
    check_model_refused("input 1x28x28\nlinear fc out=7\n", "10 classes");
    check_model_refused("input 1x4x4\nconv c out=8 kernel=5\nlinear fc out=classes\n", "my.model:2");
    check_model_refused("input 1x28x28\nconv2d c out=8 kernel=5\n", "did you mean 'conv'?");
    ringtrain_ok("train --devices sim --model softmax --steps 1 --no-eval --save weights");
    ringtrain_refuses("conv1.weight", "eval --devices sim --model lenet --weights weights");
}

TEST(a_model_sets_only_its_recipe) {
    check_model_refused("input 1x28x28\ndefaults save=elsewhere\nlinear fc out=classes\n", "my.model:2: 'save' is not");
    check_model_refused("input 1x28x28\ndefaults epoch=3\nlinear fc out=classes\n", "did you mean 'epochs'?");
    check_model_refused("input 1x28x28\ndefaults lr=fast\nlinear fc out=classes\n", "my.model:2: lr: ");
    check_model_refused("input 1x28x28\ndefaults lr\nlinear fc out=classes\n", "lr needs a value");
}

TEST(without_a_gpu_the_first_line_says_why) {
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    const Outcome *outcome = ringtrain_ok("train --model softmax --steps 1 --no-eval");
    CHECK(strncmp(outcome->err, "Using the simulator: ", 21) == 0);
    CHECK_CONTAINS(outcome->out, "2 simulated GPUs");
    const char *cause = strstr(outcome->err, "libcuda") ? "driver" : "CUDA_VISIBLE_DEVICES";
    CHECK_CONTAINS(outcome->err, cause);
    ringtrain_refuses(cause, "train --devices 0");
}

TEST(a_missing_nvrtc_is_explained_on_a_gpu) {
    skip_without_gpu();
    setenv("RINGTRAIN_NVRTC", "/no/such/folder", 1);
    ringtrain_refuses("RINGTRAIN_NVRTC=/no/such/folder", "train --devices 0");
}
