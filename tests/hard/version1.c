/* People keep weights and checkpoints for years. These are files of version 1, spelled out without the code that writes
 * them, with what release 0.1.0 made of them. A change that fails here needs a new version, and must still read this.
 */
#include "base/counting.h"
#include "tests/cli/binary.h"
#include "tests/data/samples.h"

#define MODEL "input 2x2x2\\nconv mix out=2 kernel=2 pad=1 stride=2\\nbatchnorm norm\\nlinear fc out=classes\\n"

static const char WEIGHTS_METADATA[] =
    "\"format\": \"pt\", \"ringtrain.version\": \"1\", \"ringtrain.model\": \"" MODEL "\", "
    "\"ringtrain.classes\": \"[\\\"cat\\\", \\\"dog\\\"]\", \"ringtrain.mean\": \"[0.4000000059604645, 0.5]\", "
    "\"ringtrain.std\": \"[0.25, 0.5]\"";

static char checkpoint_metadata[] =
    ", \"checkpoint.step\": \"3\", \"checkpoint.epoch\": \"1\", \"checkpoint.sample\": \"4\", "
    "\"checkpoint.loss\": \"0.56820952834972016\", \"checkpoint.shares\": \"2,2\", "
    "\"recipe.data\": \"6 images in 2 classes\", \"recipe.model\": \"#734e760f6eff32db\", "
    "\"recipe.normalization\": \"#f4a5c3f6b13b0f90\", \"recipe.optimizer\": \"adamw\", \"recipe.lr\": \"0.05\", "
    "\"recipe.momentum\": \"0\", \"recipe.nesterov\": \"off\", \"recipe.weight-decay\": \"0\", "
    "\"recipe.label-smoothing\": \"0\", \"recipe.schedule\": \"constant\", \"recipe.warmup-epochs\": \"0\", "
    "\"recipe.seed\": \"1\", \"recipe.no-shuffle\": \"off\", \"recipe.augment\": \"#2\"";

static const struct {
    const char *name, *shape;
    int values;
} tensors[] = {
    {"mix.weight", "2, 2, 2, 2", 16}, {"mix.bias", "2", 2},         {"norm.weight", "2", 2},   {"norm.bias", "2", 2},
    {"norm.running_mean", "2", 2},    {"norm.running_var", "2", 2}, {"fc.weight", "2, 8", 16}, {"fc.bias", "2", 2}};

/* Returns the number of floats, which follow one I64. */
static int write_header(FILE *file, bool checkpoint) {
    static const char *const suffixes[] = {"", ":velocity", ":variance"};
    fprintf(file, "{\"__metadata__\": {%s%s}, ", WEIGHTS_METADATA, checkpoint ? checkpoint_metadata : "");
    fputs("\"norm.num_batches_tracked\": {\"dtype\": \"I64\", \"shape\": [], \"data_offsets\": [0, 8]}", file);
    int floats = 0;
    for (int i = 0; i < COUNT_OF(tensors); i++)
        for (int part = 0; part < (checkpoint && !strstr(tensors[i].name, "running") ? 3 : 1); part++) {
            fprintf(file, ", \"%s%s\": {\"dtype\": \"F32\", \"shape\": [%s], \"data_offsets\": [%d, %d]}",
                    tensors[i].name, suffixes[part], tensors[i].shape, 8 + 4 * floats,
                    8 + 4 * (floats + tensors[i].values));
            floats += tensors[i].values;
        }
    fputs("}\n", file);
    while (ftell(file) % 8) fputc(' ', file);
    return floats;
}

static void write_stored(const char *path, bool checkpoint) {
    FILE *file = create_file(path);
    put_little(file, 0, 8);
    int floats = write_header(file, checkpoint);
    long header_bytes = ftell(file) - 8;
    put_little(file, 3, 8);
    for (int i = 0; i < floats; i++) fwrite(&(float){(float)(1 + i * i * 7 % 31) / 32}, sizeof(float), 1, file);
    rewind(file);
    put_little(file, (uint64_t)header_bytes, 8);
    CHECK(fclose(file) == 0);
}

static void write_set(void) {
    static const char rows[] = "label,p0,p1,p2,p3,p4,p5,p6,p7\n"
                               "cat,0,29,116,5,208,213,20,141\ndog,53,89,183,79,33,45,115,243\n"
                               "cat,106,149,250,153,114,133,210,89\ndog,159,209,61,227,195,221,49,191\n"
                               "cat,212,13,128,45,20,53,144,37\ndog,9,73,195,119,101,141,239,139\n";
    create_text("set/train.csv", rows);
    create_text("set/test.csv", rows);
}

static double test_loss(const char *weights) {
    return member_number(ringtrain_json("eval --devices sim --data set --weights %s", weights), "loss");
}

TEST(weights_of_version_1_give_the_same_loss) {
    write_set();
    write_stored("weights", false);
    CHECK_NEAR(test_loss("weights"), 0.787251, 1e-5);
}

/* The run depends on the order of the samples and on their flips, so those belong to the format too. */
TEST(a_checkpoint_of_version_1_goes_on_as_it_did) {
    write_set();
    write_stored("state", true);
    const Json *result = ringtrain_json("train --devices sim --data set --init state --checkpoint state --resume "
                                        "--batch-size 2 --optimizer adamw --lr 0.05 --augment flip --steps 7");
    CHECK_NEAR(member_number(result, "final_loss"), 0.653327, 1e-5);
    CHECK_NEAR(test_loss("state"), 0.723196, 1e-5);
}

/* As if the checkpoint were older than the setting. */
static void forget_setting(const char *key) { *strstr(checkpoint_metadata, key) = '_'; }

TEST(a_setting_that_a_checkpoint_lacks_has_its_default) {
    write_set();
    forget_setting("recipe.label-smoothing");
    forget_setting("recipe.model");
    write_stored("state", true);
    const char *line = "train --devices sim --data set --init state --checkpoint state --resume --batch-size 2 "
                       "--optimizer adamw --lr 0.05 --augment flip --steps 7";
    ringtrain_refuses("another --label-smoothing (0, not 0.1)", "%s --label-smoothing 0.1", line);
    CHECK_NEAR(member_number(ringtrain_json("%s", line), "final_loss"), 0.653327, 1e-5);
}
