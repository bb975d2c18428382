/* No output replaces an input, another output or a checkpoint. Each flag that names a file to write is held against
 * every other flag that names a path, before the command starts. */
#include "cli/clashes.h"

#include "base/file.h"
#include "base/text.h"
#include "comm/ranks/world.h"
#include "data/blob.h"
#include "data/bytes.h"
#include "data/listing.h"
#include "nn/weights_file.h"

#include <string.h>
#include <sys/stat.h>

enum { MAX_FOLDER_DEPTH = 12 };

static bool is_regular(const char *path, struct stat *file) { return stat(path, file) == 0 && S_ISREG(file->st_mode); }

/* Weights, a report or a trace. People keep those beside their data, of which they are no part. */
static bool is_earlier_output(const char *path) {
    Head head = blob_head(path);
    return head.size == 0 || BYTES_START_WITH(head.bytes, head.size, "<!DOCTYPE html>") ||
           BYTES_START_WITH(head.bytes, head.size, "{\"traceEvents\"") ||
           (head.size > 8 && BYTES_START_WITH(head.bytes + 4, head.size - 4, "\0\0\0\0{"));
}

/* NULL unless the flag was given a path. Where it also takes the names of built-in things, a bare word is a path only
 * if it leads to something that could be read: "--model lenet --save lenet" is fine, and is so a second time. */
static const char *path_of(const Invocation *invocation, const Flag *flag) {
    if (!flag->given || flag->option->parse != parse_text) return NULL;
    const char *text = *(const char **)flag_field(invocation, flag);
    if (!strchr(flag->option->value, '|') || strpbrk(text, "./") || file_is_folder(text)) return text;
    struct stat file;
    bool weights = text_is_among(flag->option->name, "init|weights");
    return is_regular(text, &file) && (weights || !is_earlier_output(text)) ? text : NULL;
}

static bool folder_holds(const char *folder, const struct stat *file, int depth) {
    Listing listing;
    Error ignored;
    if (depth > MAX_FOLDER_DEPTH || !listing_read(folder, &listing, &ignored)) return false;
    bool found = false;
    struct stat other;
    for (int i = 0; i < listing.files.count && !found; i++)
        found = stat(listing.files.items[i].path, &other) == 0 && other.st_ino == file->st_ino &&
                other.st_dev == file->st_dev;
    for (int i = 0; i < listing.folders.count && !found; i++)
        found = folder_holds(listing.folders.items[i].path, file, depth + 1);
    listing_free(&listing);
    return found;
}

static bool replaces_part_of(const char *written, const Flag *input, const char *folder) {
    struct stat file;
    if (input->option->writes || !file_is_folder(folder) || !is_regular(written, &file)) return false;
    return (strcmp(input->option->name, "data") != 0 || !is_earlier_output(written)) && folder_holds(folder, &file, 0);
}

static bool resumes(const Invocation *invocation, const Flag *output) {
    return !strcmp(output->option->name, "checkpoint") && invocation_given(invocation, "resume");
}

static bool check_pair(const Invocation *invocation, const Flag *output, const Flag *other, Error *error) {
    const char *written = path_of(invocation, output), *path = path_of(invocation, other);
    const char *name = output->option->name, *other_name = other->option->name;
    if (other == output || !path) return true;
    if (replaces_part_of(written, other, path))
        return fail(error, "--%s would replace %s, which is part of --%s %s", name, written, other_name, path);
    if (!file_is_same(written, path)) return true;

    bool trains_on = !strcmp(other_name, "init") && text_is_among(name, "save|checkpoint");
    if (trains_on && (resumes(invocation, output) || invocation_given(invocation, "overwrite"))) return true;
    return fail(error, "--%s and --%s both name %s, and one would replace the other%s", name, other_name, written,
                trains_on ? "; give another name, or add --overwrite" : "");
}

static bool check_not_checkpoint(const Invocation *invocation, const Flag *output, Error *error) {
    const char *written = path_of(invocation, output), *name = output->option->name;
    struct stat file;
    if (resumes(invocation, output) || invocation_given(invocation, "overwrite") || !is_regular(written, &file) ||
        !file.st_size)
        return true;
    if (!strcmp(name, "checkpoint"))
        return fail(error, "the checkpoint %s exists; add --resume to go on from it, or --overwrite to replace it",
                    written);
    return !weights_file_is_checkpoint(written) ||
           fail(error, "--%s would replace the checkpoint %s; give another name%s", name, written,
                strcmp(name, "save") ? "" : ", or add --overwrite");
}

bool clashes_check(const Invocation *invocation, Error *error) {
    if (!world_is_first()) return true; /* the others write nothing */
    const Flag *end = invocation->flags + invocation->flag_count;
    for (const Flag *output = invocation->flags; output < end; output++) {
        if (!output->option->writes || !path_of(invocation, output)) continue;
        for (const Flag *other = invocation->flags; other < end; other++)
            if (!check_pair(invocation, output, other, error)) return false;
        if (!check_not_checkpoint(invocation, output, error)) return false;
    }
    return true;
}
