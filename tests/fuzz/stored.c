/* What ringtrain writes and reads back: weights and checkpoints, with their JSON, and the kernel cache. */
#include "tests/fuzz/fuzz.h"

#include "base/counting.h"
#include "base/heap.h"
#include "data/listing.h"
#include "runtime/cuda/cache.h"
#include "tests/nn/lab.h"

#include <stdio.h>
#include <unistd.h>

static Lab *lab;

static void sow_weights(void) {
    lab = lab_open("input 1x5x2\nconv out=2 kernel=2\nbatchnorm\nlinear out=classes\n");
    lab->options.checkpoint = "checkpoint";
    lab->dataset.fingerprint = 1;
    seen_add(&lab->dataset.seen, (ImageId[]){2, 1 << 20, 88}, 3, SEEN_IN_TRAINING);
    lab_train(lab, "weights");
    seed_file("checkpoint");
    seed_file("weights");
    SEED("\x90\0\0\0\0\0\0\0{\"\\u00e9\\ud83d\\ude00\":{\"dtype\":\"F16\",\"shape\":[1],\"data_offsets\":[0,2]},"
         "\"b\":{\"dtype\":\"BF16\",\"shape\":[],\"data_offsets\":[2,4],\"c\":[true,-1e3]}}    abcd");
    lab->options.save = NULL;
}

static void convert_tensors(const Safetensors *file) {
    for (const StoredTensor *tensor = file->tensors; tensor < file->tensors + file->tensor_count; tensor++) {
        float *values = NEW(float, (size_t)stored_values(tensor));
        stored_to_floats(tensor, values);
        free(values);
    }
}

static void start_run(bool resume) {
    DeviceSet devices;
    Error error;
    lab->options.resume = resume;
    lab->options.checkpoint = resume ? INPUT : NULL;
    lab->options.init = INPUT;
    lab_open_devices(lab, &devices);
    Trainer *trainer = trainer_create(&devices, &lab->model, &lab->dataset, &lab->options, &error);
    judged(trainer, &error);
    trainer_free(trainer);
    devices_close(&devices);
}

static void run_weights(char *bytes, size_t size) {
    (void)bytes, (void)size;
    WeightsFile file = {0};
    Error error;
    if (weights_file_name_classes(&file, INPUT, &error)) CHECK(file.class_count > 0); /* as --class-names */
    weights_file_close(&file);
    if (!judged(weights_file_open(INPUT, &file, &error), &error)) return;
    convert_tensors(&file.contents);
    CHECK(weights_file_classes(&file, &lab->model) <= MAX_CLASSES);
    start_run(safetensors_metadata(&file.contents, "checkpoint.step"));
    weights_file_close(&file);
}

const FuzzTarget weights_target = {"weights", sow_weights, run_weights};

static char entry_path[4096];

static void sow_cache(void) {
    Listing listing;
    Error error;
    CHECK(getcwd(entry_path, sizeof entry_path) && setenv("XDG_CACHE_HOME", entry_path, 1) == 0);
    cache_store("key", &(Cubin){"image", 5, "log"});
    CHECK_OK(listing_read("ringtrain", &listing, &error), error);
    snprintf(entry_path, sizeof entry_path, "%s", listing.files.items[0].path);
    listing_free(&listing);
    seed_file(entry_path);
}

/* With its checksum put right, or nothing behind that would be reached. */
static void run_cache(char *bytes, size_t size) {
    enum { CHECKSUM_AT = 24, BODY_AT = 32 };
    if (size >= BODY_AT)
        memcpy(bytes + CHECKSUM_AT, &(uint64_t){hash_add(HASH_START, bytes + BODY_AT, size - BODY_AT)}, 8);
    remove(entry_path);
    test_write_file(entry_path, bytes, size);
    Cubin cubin;
    if (!judged(cache_load("key", &cubin), &(Error){STATUS_BAD_INPUT, "a miss"})) return;
    CHECK(cubin.image_bytes > 0 && cubin.image_bytes + strlen(cubin.log) < size);
    cubin_free(&cubin);
}

const FuzzTarget cache_target = {"cache", sow_cache, run_cache};
