#include "base/file.h"
#include "base/heap.h"
#include "tests/test.h"

#include <glob.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static void check_holds(const char *path, const char *want) {
    Error error;
    char *text = file_read(path, 100, NULL, &error);
    CHECK_OK(text, error);
    CHECK(strcmp(text, want) == 0);
    free(text);
}

static size_t files_here(void) {
    glob_t found;
    CHECK(glob("*", GLOB_PERIOD, NULL, &found) == 0);
    size_t count = found.gl_pathc - 2; /* "." and ".." */
    globfree(&found);
    return count;
}

TEST(what_is_written_can_be_read_and_mapped) {
    Error error;
    FileMap map;
    CHECK_OK(file_make_folders("a/b c/", &error), error);
    CHECK_OK(file_write("a/b c/d", "seven 7", 7, &error), error);
    check_holds("a/b c/d", "seven 7");
    CHECK_OK(file_map("a/b c/d", &map, &error), error);
    CHECK(map.size_bytes == 7 && memcmp(map.bytes, "seven 7", 7) == 0);
    file_unmap(&map);
    CHECK(!file_read("a/b c/d", 6, NULL, &error));
    CHECK_CONTAINS(error.message, "a/b c/d is too large");
    CHECK(!file_make_folders("a/b c/d/e", &error));
}

TEST(errors_name_the_path_and_the_cause) {
    Error error;
    FileMap map;
    CHECK(mkdir("folder", 0777) == 0 && mkfifo("pipe", 0666) == 0);
    CHECK(!file_read("absent", 9, NULL, &error));
    CHECK_CONTAINS(error.message, "absent: No such file");
    CHECK(!file_read("folder", 9, NULL, &error));
    CHECK_CONTAINS(error.message, "folder: it is a folder");
    CHECK(!file_map("pipe", &map, &error));
    CHECK_CONTAINS(error.message, "pipe: it is a pipe");
    CHECK(!file_check_writable("absent/out", &error));
    CHECK_CONTAINS(error.message, "absent/out: its folder does not exist");
    CHECK(!file_check_writable("folder", &error) && !file_check_writable("", &error));
    CHECK(file_check_writable("new", &error) && file_check_writable("pipe", &error));
    CHECK_EQUAL(files_here(), 2);
}

TEST(a_failed_write_keeps_the_old_file_and_leaves_nothing) {
    Error error;
    static char large[1 << 16] = "new";
    CHECK_OK(file_write("out", "old", 3, &error), error);
    signal(SIGXFSZ, SIG_IGN);
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){4096, 4096}) == 0);
    CHECK(!file_write("out", large, sizeof large, &error));
    CHECK_CONTAINS(error.message, "cannot write out: File too large");
    check_holds("out", "old");
    CHECK_EQUAL(files_here(), 1);
}

TEST(replacing_keeps_links_and_permissions) {
    Error error;
    struct stat status;
    CHECK_OK(file_write("real", "old", 3, &error), error);
    CHECK(chmod("real", 0600) == 0 && symlink("real", "link") == 0);
    CHECK_OK(file_write("link", "new", 3, &error), error);
    check_holds("real", "new");
    CHECK(stat("real", &status) == 0 && (status.st_mode & 0777) == 0600);
}

TEST(a_link_to_a_file_that_does_not_exist_yet_is_followed) {
    Error error;
    CHECK(mkdir("big", 0777) == 0 && symlink("inner", "big/outer") == 0 && symlink("big/outer", "link") == 0);
    CHECK(file_is_same("link", "big/inner"));
    CHECK_OK(file_write("link", "new", 3, &error), error);
    check_holds("big/inner", "new");
    CHECK(symlink("loop", "loop") == 0 && !file_check_writable("loop", &error));
}
