/* ImageNet's two lists of validation labels that are no ordinary label tables. Its classes are WordNet ids, such as
 * n01440764, and that is how these lists are told from others. */
#include "base/heap.h"
#include "data/formats/label_table.h"

#include <string.h>

static bool is_wordnet_id(const char *name) {
    return strlen(name) == 9 && name[0] == 'n' && strspn(name + 1, "0123456789") == 8;
}

/* The names of the training split's class folders, in order, for free(). */
static const char **list_folders(const Samples *samples, int32_t *count) {
    const char **names = NULL;
    *count = 0;
    for (const Sample *sample = samples->items; sample < samples->items + samples->count; sample++)
        if (!sample->table && sample->role == ROLE_TRAIN && (!*count || strcmp(names[*count - 1], sample->label) != 0))
            *APPEND(names, *count) = sample->label;
    return names;
}

void imagenet_name_numbers(Samples *samples) {
    int32_t count;
    const char **names = list_folders(samples, &count);
    for (Sample *sample = samples->items; sample < samples->items + samples->count; sample++) {
        double place;
        if (!sample->table || !cell_to_number(sample->label, &place) || place < 0 || place >= count ||
            !is_wordnet_id(names[(int)place]))
            continue;
        free(sample->label);
        sample->label = heap_copy(names[(int)place]);
    }
    free(names);
}

static int by_path(const void *a, const void *b) { return strcmp(*(char *const *)a, *(char *const *)b); }

bool imagenet_add_bare_list(const Entry *file, ImageIndex *images, Samples *samples, Dataset *dataset, Error *error) {
    TextTable list;
    bool fine = true;
    if (text_table_read(file->path, 1, &list, error) && list.count > 0 && is_wordnet_id(row_cell(list.rows, 0))) {
        image_index_build(images);
        char **paths = NEW(char *, images->count);
        int32_t count = 0;
        for (int32_t i = 0; i < images->count; i++)
            if (images->items[i].role == file->role) paths[count++] = images->items[i].path;
        qsort(paths, (size_t)count, sizeof *paths, by_path);
        fine = count == list.count || count == 0 ||
               fail(error, "%s: %d labels for %d %s images", file->path, list.count, count, role_name(file->role));
        for (int32_t i = 0; fine && i < count; i++) {
            Sample *sample = samples_add(samples, heap_copy(paths[i]), row_cell(&list.rows[i], 0), file->role);
            sample->table = file->path;
            sample->line = list.rows[i].line;
        }
        if (count) dataset_note(dataset, "labels are from %s, in the order of the images' names", file->path);
        free(paths);
    }
    text_table_free(&list);
    return fine;
}
