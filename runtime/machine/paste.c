/* Reads `nvidia-smi topo -m` as people paste it. Headers come shifted or cut, cells empty or fused, lines quoted or
 * joined, and prompts and legends surround them. So the rows carry the meaning: a row is GPUn, then labels, then
 * perhaps its CPUs and its NUMA node. A matrix of `nvidia-smi topo -p2p` beside it gives the peer access. */
#include "base/counting.h"
#include "base/heap.h"
#include "base/text.h"
#include "runtime/machine/matrix.h"
#include "runtime/machine/parse.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#define DIGITS "0123456789"
#define PEER_WORDS "OK|CNS|GNS|TNS|NS|DR|U"

enum { MOST_NVLINKS = 72, MOST_CPUS = 512, MAX_ROW_BYTES = 2048 };

/* A row as it was pasted: what follows its GPUn. */
typedef struct {
    char text[MAX_ROW_BYTES];
    int line_number;
} RowText;

static int number_in(const char *digits, size_t length) {
    int number = 0;
    for (size_t i = 0; i < length && i < 6; i++) number = 10 * number + digits[i] - '0';
    return number;
}

/* The words of a line, or of a part of one. */
typedef struct {
    char *const *items;
    int count;
} Words;

static size_t gpu_digits(const char *word) { return strncmp(word, "GPU", 3) == 0 ? strspn(word + 3, DIGITS) : 0; }

/* The n of words that start with GPUn, or -1. */
static int read_row_text(Words words, RowText *row) {
    size_t digits = gpu_digits(words.items[0]);
    if (!digits) return -1;
    *row = (RowText){0};
    PHRASE_ADD(row->text, " ", "%s", words.items[0] + 3 + digits);
    for (int i = 1; i < words.count; i++) PHRASE_ADD(row->text, " ", "%s", words.items[i]);
    return number_in(words.items[0] + 3, digits);
}

/* A row may follow a log's time stamp, the mark of a quotation, or the row before it. A GPUn within a line starts one
 * only if its X comes before the next, since it could also be part of a header or a sentence. */
static Words next_part(const Lines *lines, int *first) {
    Words part = {lines->words + *first, lines->word_count - *first};
    for (int i = 1, start = 0; i < part.count; i++) {
        if (gpu_digits(part.items[i])) start = i;
        if (start && strcmp(part.items[i], "X") == 0) part.count = start;
    }
    *first += part.count;
    return part;
}

/* The bars of a Markdown table. */
static char *without_bars(char *text) {
    for (char *bar = text; (bar = strchr(bar, '|'));) *bar = ' ';
    return text;
}

/* How many digits after NV are the count of links. In NV120-39 the CPUs follow at once, and it may be 1 or 12.
 * `expected` is what the other GPU's row says, or 0. */
static size_t link_digits(const char *text, int expected) {
    size_t length = strspn(text, DIGITS);
    if (text[length] != '-' && text[length] != ',') return length;
    if (length < 3) return length - (length == 2);
    return expected ? 1 + (expected >= 10) : 1 + (text[0] == '1' && strchr("028", text[1]));
}

/* Takes the label at the start of `*text`, whether or not a space follows it. */
static bool take_label(const char **text, int expected_nvlinks, Distance *distance, int *nvlinks) {
    static const struct {
        const char *word;
        Distance distance;
    } labels[] = {{"X", DISTANCE_SELF},    {"PIX", DISTANCE_PIX}, {"PXB", DISTANCE_PXB}, {"PHB", DISTANCE_PHB},
                  {"NODE", DISTANCE_NODE}, {"SYS", DISTANCE_SYS}, {"SOC", DISTANCE_SYS}};
    *text += strspn(*text, " ");
    *nvlinks = 0;
    for (int i = 0; i < COUNT_OF(labels); i++) {
        size_t length = strlen(labels[i].word);
        if (strncmp(*text, labels[i].word, length) != 0) continue;
        *text += length, *distance = labels[i].distance;
        return true;
    }
    if (strncmp(*text, "NV", 2) != 0) return false;
    size_t digits = link_digits(*text + 2, expected_nvlinks);
    int links = number_in(*text + 2, digits);
    if (links < 1 || links > MOST_NVLINKS) return false;
    *text += 2 + digits, *distance = DISTANCE_HIDDEN, *nvlinks = links;
    return true;
}

static bool starts_with_label(const RowText *row) {
    const char *text = row->text;
    Distance distance;
    int nvlinks;
    return take_label(&text, 0, &distance, &nvlinks) && !islower((unsigned char)*text);
}

static bool is_peer_row(Words words) {
    return words.count > 2 && text_is_among(words.items[strcmp(words.items[1], "X") == 0 ? 2 : 1], PEER_WORDS);
}

/* A matrix in the comments of a machine file does not count. */
bool paste_recognise(const char *text) {
    char *copy = without_bars(heap_copy(text));
    Lines lines = {.rest = copy};
    RowText row;
    bool found = false;
    while (!found && lines_next(&lines, '#'))
        for (int first = 0; !found && first < lines.word_count;)
            found = read_row_text(next_part(&lines, &first), &row) >= 0 && starts_with_label(&row);
    free(copy);
    return found;
}

/* The cells after the labels: CPU Affinity, NUMA Affinity and GPU NUMA ID, as far as the driver prints them. */
typedef struct {
    char cells[3][128];
    int count;
} Tail;

static Tail read_tail(const char *text) {
    Tail tail = {0};
    while (tail.count < COUNT_OF(tail.cells)) {
        text += strspn(text, " ");
        size_t length = strncmp(text, "N/A", 3) == 0 ? 3 : strspn(text, DIGITS ",-");
        if (!length) break;
        snprintf(tail.cells[tail.count++], sizeof *tail.cells, "%.*s", (int)length, text);
        text += length;
    }
    return tail;
}

static int node_in(const char *cell) {
    return *cell && strspn(cell, DIGITS) == strlen(cell) ? number_in(cell, strlen(cell)) : -1;
}

/* Whether the last digit of a list such as 0-15,32-470 is the NUMA node. It is if the last range makes sense only
 * without it: a node has an even number of CPUs, and no more than the nodes before it. */
static bool ends_in_node(const char *cpus) {
    const char *comma = strrchr(cpus, ','), *range = comma ? comma + 1 : cpus, *dash = strchr(range, '-');
    size_t digits = dash ? strspn(dash + 1, DIGITS) : 0;
    if (digits < 2 || dash[1 + digits]) return false;
    int first = number_in(range, (size_t)(dash - range));
    int whole = number_in(dash + 1, digits) - first + 1, cut = number_in(dash + 1, digits - 1) - first + 1;
    return cut > 0 && cut % 2 == 0 && (whole % 2 || whole > (first ? first : MOST_CPUS));
}

/* A row with fewer cells than `columns` has an empty one, or two that are fused. */
static void read_affinity(Tail tail, int columns, MatrixRow *row) {
    char *cpus = tail.cells[0];
    row->numa_node = node_in(tail.cells[1]);
    row->without_numa = strcmp(tail.cells[1], "N/A") == 0;
    if (tail.count < columns && node_in(cpus) >= 0) {
        row->numa_node = node_in(cpus);
        *cpus = '\0';
    } else if (tail.count < columns && ends_in_node(cpus)) {
        row->numa_node = cpus[strlen(cpus) - 1] - '0';
        cpus[strlen(cpus) - 1] = '\0';
    }
    if (isdigit((unsigned char)*cpus)) snprintf(row->cpus, sizeof row->cpus, "%s", cpus);
}

/* From the last row up, so that a row's last label is known from the other side before its digits are cut. */
static void read_cells(const RowText *texts, int header_columns, Matrix *matrix) {
    Tail tails[MAX_GPUS];
    int columns = header_columns;
    for (int gpu = matrix->gpu_count - 1; gpu >= 0; gpu--) {
        MatrixRow *row = &matrix->rows[gpu];
        const char *text = texts[gpu].text;
        for (int *at = &row->columns; *at < MAX_COLUMNS; ++*at) {
            int expected = *at > gpu && *at < matrix->gpu_count ? matrix->rows[*at].nvlinks[gpu] : 0;
            if (!take_label(&text, expected, &row->distances[*at], &row->nvlinks[*at])) break;
        }
        tails[gpu] = read_tail(text);
        if (tails[gpu].count > columns) columns = tails[gpu].count;
    }
    for (int gpu = 0; gpu < matrix->gpu_count; gpu++) read_affinity(tails[gpu], columns, &matrix->rows[gpu]);
}

/* Of the matrices of `topo -p2p`, only those about reads, writes and PCIe tell of peer access. Where no command says
 * which one it is, only the first matrix counts. */
static void note_peer_command(Words words, bool *wanted) {
    for (int i = 0; i + 1 < words.count; i++)
        if (text_is_among(words.items[i], "-p2p|--p2pstatus")) *wanted = !text_is_among(words.items[i + 1], "n|a");
}

static void read_peer_row(Words words, int gpu, Matrix *matrix, bool *wanted) {
    int cells = 0;
    while (cells + 1 < words.count && text_is_among(words.items[cells + 1], "X|" PEER_WORDS)) cells++;
    for (int other = 0; *wanted && gpu < MAX_GPUS && other < cells && other < MAX_GPUS; other++) {
        const char *word = words.items[other + 1];
        PeerCell *cell = &matrix->peers[gpu][other];
        if (strcmp(word, "OK") == 0 && *cell == PEER_UNSTATED) *cell = PEER_OK;
        else if (!text_is_among(word, "X|OK|U")) *cell = PEER_REFUSED;
    }
    if (strcmp(words.items[cells], "X") == 0) *wanted = false;
}

/* A second copy of the wiring is passed over. */
static bool read_rows(Lines *lines, Matrix *matrix, RowText *texts, Error *error) {
    bool complete = false, peers_wanted = true;
    while (lines_next(lines, 0))
        for (int first = 0; first < lines->word_count;) {
            Words words = next_part(lines, &first);
            RowText row;
            int gpu = read_row_text(words, &row);
            if (gpu >= 0 && is_peer_row(words)) read_peer_row(words, gpu, matrix, &peers_wanted);
            note_peer_command(words, &peers_wanted);
            if (gpu < 0 || is_peer_row(words) || !starts_with_label(&row)) continue;
            complete |= gpu == 0 && matrix->gpu_count > 0;
            if (complete) continue;
            if (gpu != matrix->gpu_count)
                return fail(error, "expected the row of GPU%d, not GPU%d", matrix->gpu_count, gpu);
            if (gpu == MAX_GPUS) return fail(error, "a machine has at most %d GPUs", MAX_GPUS);
            row.line_number = lines->number;
            texts[matrix->gpu_count++] = row;
        }
    lines->number = 0;
    return matrix->gpu_count > 0 ||
           fail(error, "this shows only peer access; paste the output of 'nvidia-smi topo -m' with it");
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

static bool read_matrix(Lines *lines, Matrix *matrix, RowText *texts, Error *error) {
    int named = count_header_gpus(without_bars(lines->rest));
    int columns = strstr(lines->rest, "GPU NUMA") ? 3 : strstr(lines->rest, "NUMA Affinity") ? 2 : 0;
    if (!read_rows(lines, matrix, texts, error)) return false;
    read_cells(texts, columns, matrix);
    for (int gpu = 0; gpu < matrix->gpu_count; gpu++) {
        lines->number = texts[gpu].line_number;
        if (!check_row(matrix, gpu, error)) return false;
    }
    if (named > matrix->gpu_count) return fail(error, "the row of GPU%d is missing after this one", matrix->gpu_count);
    lines->number = 0;
    return true;
}

bool paste_parse(Lines *lines, Machine *machine, Error *error) {
    Matrix *matrix = NEW(Matrix, 1);
    RowText *texts = NEW(RowText, MAX_GPUS);
    bool parsed = read_matrix(lines, matrix, texts, error) && matrix_to_machine(matrix, machine, error);
    free(texts);
    free(matrix);
    return parsed;
}
