#include "runtime/cuda/compiler.h"
#include "base/file.h"
#include "base/heap.h"
#include "base/parallel.h"
#include "cu/step.h"
#include "runtime/cuda/cache.h"
#include "runtime/cuda/nvrtc.h"
#include "tests/test.h"

#include <glob.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utime.h>

enum { ARCHITECTURE = 86, THREADS = 8 };

static void cache_here(void) {
    char folder[PATH_MAX];
    CHECK(getcwd(folder, sizeof folder));
    setenv("XDG_CACHE_HOME", folder, 1);
}

static glob_t cache_entries(size_t count) {
    glob_t found = {0};
    glob("ringtrain/*", 0, NULL, &found);
    CHECK_EQUAL(found.gl_pathc, count);
    return found;
}

static void check_hit(const char *key, const Cubin *want) {
    Cubin got;
    CHECK(cache_load(key, &got));
    CHECK(got.image_bytes == want->image_bytes && memcmp(got.image, want->image, got.image_bytes) == 0);
    CHECK(strcmp(got.log, want->log) == 0);
    cubin_free(&got);
}

TEST(a_cut_changed_or_foreign_entry_is_a_miss) {
    Error error;
    Cubin cubin = {"\177ELF\0image", 10, "a log"}, got;
    size_t size;
    cache_here();
    cache_store("key", &cubin);
    check_hit("key", &cubin);
    glob_t entries = cache_entries(1);
    const char *path = entries.gl_pathv[0];
    char *entry = file_read(path, 1000, &size, &error);
    CHECK_OK(entry, error);
    for (size_t i = 0; i < size; i++) {
        test_write_file(path, entry, i);
        CHECK(!cache_load("key", &got));
        entry[i] ^= 4;
        test_write_file(path, entry, size);
        CHECK(!cache_load("key", &got));
        entry[i] ^= 4;
    }
    CHECK(unlink(path) == 0);
    cache_store("other", &cubin);
    glob_t others = cache_entries(1);
    CHECK(rename(others.gl_pathv[0], path) == 0);
    CHECK(!cache_load("key", &got));
    cache_store("key", &cubin);
    check_hit("key", &cubin);
    globfree(&entries);
    globfree(&others);
    free(entry);
}

static void age_entries(size_t count, time_t seconds) {
    glob_t entries = cache_entries(count);
    for (size_t i = 0; i < count; i++) {
        struct stat status;
        CHECK(stat(entries.gl_pathv[i], &status) == 0);
        struct utimbuf earlier = {status.st_atime, status.st_mtime - seconds};
        CHECK(utime(entries.gl_pathv[i], &earlier) == 0);
    }
    globfree(&entries);
}

TEST(trimming_keeps_the_entries_used_last_and_other_files) {
    enum { IMAGE_BYTES = 1000 };
    static char image[IMAGE_BYTES] = "\177ELF";
    const char *keys[] = {"oldest", "older", "old", "new"};
    Cubin cubin = {image, IMAGE_BYTES, "a log"}, got;
    cache_here();
    cache_trim(0);
    CHECK(mkdir("ringtrain", 0700) == 0);
    test_write_file("ringtrain/notes.kernel", image, IMAGE_BYTES);
    for (size_t i = 0; i < 4; i++) {
        cache_store(keys[i], &cubin);
        age_entries(i + 2, 100);
    }
    check_hit("oldest", &cubin);
    cache_trim(IMAGE_BYTES * 5 / 2);
    CHECK(!cache_load("older", &got) && !cache_load("old", &got) && file_exists("ringtrain/notes.kernel"));
    check_hit("oldest", &cubin);
    check_hit("new", &cubin);
}

/* Three launches of two variants. Skips the test without NVRTC. */
static LaunchList plan(void) {
    Error error;
    if (!compiler_available(ARCHITECTURE, &error)) test_skip("%s", error.message);
    LaunchList list = {.target = {TIER_PORTABLE, .sm_count = 1}};
    for (int i = 0; i < 3; i++) {
        set_step_launch(&list, &(SetStepArgs){0});
        DEFINES(&list.items[i], {"VARIANT", i % 2});
    }
    return list;
}

static const void *images[THREADS][3];

static void compile_list(int thread, void *list) {
    Error error;
    CHECK_OK(compiler_images(list, ARCHITECTURE, 0, images[thread], &error), error);
    CHECK(memcmp(images[thread][1], "\177ELF", 4) == 0);
}

static ino_t inode_of(const char *path) {
    struct stat status;
    CHECK(stat(path, &status) == 0);
    return status.st_ino;
}

TEST(each_kernel_is_built_once) {
    cache_here();
    LaunchList list = plan();
    parallel_run(THREADS, compile_list, &list);
    CHECK(images[0][0] == images[0][2] && images[0][0] != images[0][1]);
    for (int i = 1; i < THREADS; i++) CHECK(images[i][0] == images[0][0] && images[i][1] == images[0][1]);

    glob_t entries = cache_entries(2);
    ino_t kept = inode_of(entries.gl_pathv[0]), spoilt = inode_of(entries.gl_pathv[1]);
    CHECK(truncate(entries.gl_pathv[1], 100) == 0);
    compiler_forget();
    compile_list(0, &list);
    CHECK(inode_of(entries.gl_pathv[0]) == kept && inode_of(entries.gl_pathv[1]) != spoilt);
    globfree(&entries);
    launch_list_free(&list);
}

TEST(compiles_without_a_place_for_the_cache) {
    LaunchList list = plan();
    unsetenv("XDG_CACHE_HOME");
    unsetenv("HOME");
    compile_list(0, &list);
    compiler_forget();
    test_write_file("ringtrain", "a file in the folder's way", 26);
    cache_here();
    compile_list(0, &list);
    launch_list_free(&list);
}

TEST(a_failure_names_the_kernel_and_is_not_cached) {
    Error error;
    cache_here();
    LaunchList list = plan();
    list.count = 1;
    DEFINES(&list.items[0], {"SetStepArgs", 7});
    CHECK(!compiler_check(&list, ARCHITECTURE, NULL, &error));
    CHECK_CONTAINS(error.message, "-DENTRY_set_step=1");
    CHECK_CONTAINS(error.message, "cu/step.h(");
    cache_entries(0);
    launch_list_free(&list);
}

TEST(nvrtc_is_chosen_by_card_and_driver) {
    Error error;
    Nvrtc twelve = {.major = 12, .architectures = {50, 52, 61, 80, 86, 90}, .architecture_count = 6};
    Nvrtc thirteen = {.major = 13, .architectures = {75, 80, 86, 90, 120}, .architecture_count = 5};
    CHECK(nvrtc_serves(&twelve, 61, 13000, &error) && nvrtc_serves(&thirteen, 90, 13000, &error));
    CHECK(!nvrtc_serves(&thirteen, 61, 13000, &error));
    CHECK_CONTAINS(error.message, "sm_61");
    CHECK(!nvrtc_serves(&thirteen, 90, 12080, &error));
    CHECK_CONTAINS(error.message, "too new for this driver");
    CHECK_EQUAL(nvrtc_target(&twelve, 89), 86);
    CHECK_EQUAL(nvrtc_target(&twelve, 120), 0);

    Nvrtc with_jetsons = {.major = 12, .architectures = {86, 87, 100, 101, 120}, .architecture_count = 5};
    CHECK_EQUAL(nvrtc_target(&with_jetsons, 103), 100);
    CHECK_EQUAL(nvrtc_target(&with_jetsons, 89), 86);
    CHECK_EQUAL(nvrtc_target(&with_jetsons, 101), 101);
}

TEST(a_named_nvrtc_is_the_only_one_tried) {
    Error error;
    setenv("RINGTRAIN_NVRTC", ".", 1);
    CHECK(!compiler_available(ARCHITECTURE, &error));
    CHECK_CONTAINS(error.message, "RINGTRAIN_NVRTC=.: this is neither");
}
