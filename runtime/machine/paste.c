/* Reads `nvidia-smi topo -m` as people paste it. Headers come fused, shifted or cut, and prompts and legends surround
 * them, so the rows carry the meaning: a row is GPUn, then labels, then perhaps its CPUs and its NUMA node. */
#include "base/counting.h"
#include "base/heap.h"
#include "base/text.h"
#include "runtime/machine/matrix.h"
#include "runtime/machine/parse.h"

#include <stdio.h>
#include <string.h>

/* The number in a word such as GPU3 or NV12, or -1. */
static int number_after(const char *prefix, const char *word) {
    Error ignored;
    int number = -1;
    size_t length = strlen(prefix);
    if (strncmp(word, prefix, length) == 0) text_to_int(word + length, 0, 9999, &number, &ignored);
    return number;
}

static bool read_label(const char *word, Distance *distance, int *nvlinks) {
    static const struct {
        const char *word;
        Distance distance;
    } labels[] = {{"X", DISTANCE_SELF},    {"PIX", DISTANCE_PIX}, {"PXB", DISTANCE_PXB}, {"PHB", DISTANCE_PHB},
                  {"NODE", DISTANCE_NODE}, {"SYS", DISTANCE_SYS}, {"SOC", DISTANCE_SYS}};
    int links = number_after("NV", word);
    *nvlinks = links > 0 ? links : 0;
    *distance = DISTANCE_HIDDEN;
    for (int i = 0; i < COUNT_OF(labels); i++)
        if (strcmp(word, labels[i].word) == 0) *distance = labels[i].distance;
    return *distance != DISTANCE_HIDDEN || *nvlinks > 0;
}

static bool is_row(const Lines *lines) {
    Distance distance;
    int nvlinks;
    return lines->word_count > 1 && number_after("GPU", lines->words[0]) >= 0 &&
           read_label(lines->words[1], &distance, &nvlinks);
}

bool paste_recognise(const char *text) {
    char *copy = heap_copy(text);
    Lines lines = {.rest = copy};
    bool found = false;
    while (!found && lines_next(&lines, 0)) found = is_row(&lines);
    free(copy);
    return found;
}

static bool is_cpu_list(const char *word) { return strspn(word, "0123456789,-") == strlen(word); }

static void read_row(const Lines *lines, MatrixRow *row) {
    char *const *word = lines->words + 1, *const *end = lines->words + lines->word_count;
    for (; word < end && row->columns < MAX_COLUMNS; word++, row->columns++)
        if (!read_label(*word, &row->distances[row->columns], &row->nvlinks[row->columns])) break;
    bool has_cpus = word < end && is_cpu_list(*word);
    if (has_cpus) snprintf(row->cpus, sizeof row->cpus, "%s", *word);
    row->numa_node = has_cpus && word + 1 < end ? number_after("", word[1]) : -1;
}

/* Stops at a second matrix, such as that of `topo -p2p`, whose rows may look the same. */
static bool read_rows(Lines *lines, Matrix *matrix, int *line_numbers, Error *error) {
    while (lines_next(lines, 0)) {
        if (!is_row(lines)) continue;
        int gpu = number_after("GPU", lines->words[0]);
        if (gpu == 0 && matrix->gpu_count > 0) break;
        if (gpu != matrix->gpu_count)
            return fail(error, "expected the row of GPU%d, not GPU%d", matrix->gpu_count, gpu);
        if (gpu == MAX_GPUS) return fail(error, "a machine has at most %d GPUs", MAX_GPUS);
        line_numbers[gpu] = lines->number;
        read_row(lines, &matrix->rows[matrix->gpu_count++]);
    }
    return true;
}

static bool check_row(const Matrix *matrix, int gpu, Error *error) {
    const MatrixRow *row = &matrix->rows[gpu];
    if (row->columns < matrix->gpu_count)
        return fail(error, "the row of GPU%d has no label such as PIX, PHB, SYS or NV2 for GPU%d", gpu, row->columns);
    for (int column = 0; column < row->columns; column++)
        if ((row->distances[column] == DISTANCE_SELF) != (column == gpu))
            return fail(error, "the row of GPU%d must have its X in column %d, and only there", gpu, gpu + 1);
    for (int other = 0; other < gpu; other++)
        if (row->distances[other] != matrix->rows[other].distances[gpu] ||
            row->nvlinks[other] != matrix->rows[other].nvlinks[gpu])
            return fail(error, "the rows of GPU%d and GPU%d disagree on how the two are joined", other, gpu);
    return true;
}

/* The GPUs that the header names, even as GPU0GPU1GPU2. Only it can tell that the last rows were cut off. */
static int count_header_gpus(const char *text) {
    int count = 0;
    for (char name[16] = "GPU0"; count <= MAX_GPUS && (text = strstr(text, name));)
        snprintf(name, sizeof name, "GPU%d", ++count);
    return count;
}

static bool read_matrix(Lines *lines, Matrix *matrix, Error *error) {
    int line_numbers[MAX_GPUS] = {0}, named = count_header_gpus(lines->rest);
    if (!read_rows(lines, matrix, line_numbers, error)) return false;
    for (int gpu = 0; gpu < matrix->gpu_count; gpu++) {
        lines->number = line_numbers[gpu];
        if (!check_row(matrix, gpu, error)) return false;
    }
    if (named > matrix->gpu_count) return fail(error, "the row of GPU%d is missing after this one", matrix->gpu_count);
    lines->number = 0;
    return true;
}

bool paste_parse(Lines *lines, Machine *machine, Error *error) {
    Matrix *matrix = NEW(Matrix, 1);
    bool parsed = read_matrix(lines, matrix, error) && matrix_to_machine(matrix, machine, error);
    free(matrix);
    return parsed;
}
