/* Runs each ringtrain command in the code blocks of the README and docs/, as written, on tiny files of the names that
 * they use. One that warns of being sized for a real GPU is stopped after a while, and passes for not having failed
 * by then. */
#include "base/file.h"
#include "base/heap.h"
#include "data/listing.h"
#include "tests/cli/binary.h"
#include "tests/cli/fixtures.h"
#include "tests/data/pictures.h"
#include "tests/hard/shell.h"

#include <regex.h>

enum { MOST_SECONDS = 20, TIMED_OUT = 124, MAX_PAGE_BYTES = 1 << 20 };

static void write_filled(const char *path, const char *header, size_t header_bytes, int bytes) {
    FILE *file = create_file(path);
    fwrite(header, 1, header_bytes, file);
    for (int i = 0; i < bytes; i++) fputc(i * 7 % 10, file);
    fclose(file);
}

static void write_files(void) {
    const ImageShape photo = {3, 30, 40};
    write_filled("mnist/train-images-idx3-ubyte", "\0\0\x08\3\0\0\0\x28\0\0\0\x1c\0\0\0\x1c", 16, 40 * 28 * 28);
    write_filled("mnist/train-labels-idx1-ubyte", "\0\0\x08\1\0\0\0\x28", 8, 40);
    write_filled("cifar-10-batches-bin/data_batch_1.bin", "", 0, 20 * 3073);
    write_photos("cifar10", 3, 2);
    write_photos("photos", 3, 2);
    write_png("seven.png", 0, photo, PNG_PLAIN);
    write_png("dog.png", 1, photo, PNG_PLAIN);
    write_jpeg("cat.jpg", 2, photo, (JpegKind){0});
    write_jpeg("new.jpg", 3, photo, (JpegKind){0});
    write_text("pasted.txt", "GPU0 GPU1 GPU2\nGPU0 X PIX SYS\nGPU1 PIX X SYS\nGPU2 SYS SYS X\n");
    ringtrain_ok(
        "train --model resnet18 --data photos --workers 1 --batch-size 2 --steps 1 --save imagenet.safetensors");
    ringtrain_ok("export --weights imagenet.safetensors net.onnx");
    CHECK_EQUAL(shell("mkdir resnet18.a1_in1k && cp imagenet.safetensors resnet18.a1_in1k/model.safetensors"), 0);
    write_text("resnet18.a1_in1k/config.json", "{\"architecture\": \"resnet18\", \"mean\": 0.5, \"std\": 0.25}");
    CHECK_EQUAL(shell("for name in MODEL_FOLDER convnext efficientnet_b0; do ln -s resnet18.a1_in1k $name; done"), 0);
    CHECK_EQUAL(shell("cp -r photos next-month && cp imagenet.safetensors refit.safetensors"), 0);
    CHECK_EQUAL(shell("cp imagenet.safetensors mine.safetensors && ln -s \"$SOURCE/docs\" \"$SOURCE/examples\" "
                      "\"$(command -v ringtrain)\" ."),
                0);
}

static int commands, failures;

/* 0 seconds are no limit. */
static int run_for(int seconds, const char *command) {
    setenv("COMMAND", command, 1);
    char *limited = heap_format("timeout -k 20 %d sh -c \"$COMMAND\" > output 2>&1 < /dev/null", seconds);
    int status = shell(limited);
    free(limited);
    return status;
}

/* A described machine has the same GPUs everywhere, so asking it for more is the page's mistake. */
static bool lacked_gpus(const char *command) {
    if (shell("grep -Eq '^ringtrain: .*(no GPU|real GPU|no NVIDIA)' output") == 0) return true;
    return !strstr(command, "--machine") && shell("grep -q '^ringtrain: .*needs as many devices' output") == 0;
}

static void run_command(const char *page, const char *command) {
    int status = run_for(MOST_SECONDS, command);
    if (status == TIMED_OUT && shell("grep -q '^slow ' output") != 0) status = run_for(0, command);
    bool needs_gpu = status == STATUS_BAD_INPUT && lacked_gpus(command);
    bool failed = status != STATUS_DONE && status != TIMED_OUT && !needs_gpu;
    printf("%-7s %s: %s\n", failed ? "FAILED" : needs_gpu ? "no GPU" : status ? "stopped" : "done", page, command);
    if (failed) shell("tail -n 3 output");
    commands++;
    failures += failed;
}

static void run_page(const char *path) {
    Error error;
    regex_t pattern;
    char *text = file_read(path, MAX_PAGE_BYTES, NULL, &error), *rest = text;
    CHECK_OK(text, error);
    CHECK(regcomp(&pattern, "^([A-Z_]+=[^ ]+ +)*(\\./)?ringtrain ", REG_EXTENDED | REG_NOSUB) == 0);
    for (char *at = text; (at = strstr(at, "\\\n"));) at[0] = at[1] = ' ';
    for (bool in_block = false; rest;) {
        const char *line = strsep(&rest, "\n");
        in_block ^= strncmp(line, "```", 3) == 0;
        if (in_block && regexec(&pattern, line, 0, NULL, 0) == 0) run_command(strrchr(path, '/') + 1, line);
    }
    regfree(&pattern);
    free(text);
}

SLOW_TEST(every_command_of_the_docs_runs) {
    char *readme = heap_format("%s/README.md", test_source());
    Listing pages;
    Error error;
    write_files();
    run_page(readme);
    CHECK_OK(listing_read("docs", &pages, &error), error);
    for (int i = 0; i < pages.files.count; i++)
        if (name_has_extension(pages.files.items[i].name, "md")) run_page(pages.files.items[i].path);
    listing_free(&pages);
    free(readme);
    CHECK(commands > 20);
    CHECK_EQUAL(failures, 0);
}
