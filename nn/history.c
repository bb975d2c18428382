#include "nn/history.h"

#include "base/counting.h"
#include "base/heap.h"
#include "base/json.h"

#include <math.h>
#include <string.h>

/* A checkpoint keeps only the latest rows of each table, so that its header stays within what can be read. */
enum { LOSS_POINTS = 400, MAX_STORED_ROWS = 50000 };

const char *const EPOCH_FIELDS[] = {"epoch",
                                    "step",
                                    "loss",
                                    "train_accuracy",
                                    "validation_loss",
                                    "validation_accuracy",
                                    "validation_balanced_accuracy",
                                    "validation_mean_average_precision",
                                    "test_accuracy",
                                    "images_per_second",
                                    "seconds",
                                    NULL};
static const char *const LOSS_FIELDS[] = {"step", "loss", "learning_rate", "reports", NULL};

_Static_assert(sizeof(EpochReport) == (COUNT_OF(EPOCH_FIELDS) - 1) * sizeof(double), "each field has a name");

static double field_of(const void *row, int field) {
    double value;
    memcpy(&value, (const char *)row + field * sizeof value, sizeof value);
    return value;
}

double epoch_field(const EpochReport *report, int field) { return field_of(report, field); }

void history_add_loss(History *history, int64_t step, int64_t steps, double loss, double learning_rate) {
    int64_t width = divide_up(steps, LOSS_POINTS);
    LossPoint *point = history->loss_count ? &history->losses[history->loss_count - 1] : NULL;
    if (!point || divide_up((int64_t)point->step, width) != divide_up(step, width))
        point = APPEND(history->losses, history->loss_count);
    double reports = point->reports + 1;
    *point = (LossPoint){(double)step, point->loss + (loss - point->loss) / reports, learning_rate, reports};
}

bool history_consider(History *history, int32_t epoch, double merit, double loss) {
    if (isnan(merit)) merit = 0;
    bool better = merit > history->best_merit || (merit == history->best_merit && loss < history->best_loss);
    if (!isfinite(loss) || (history->best_epoch && !better)) return false;
    history->best_epoch = epoch, history->best_merit = merit, history->best_loss = loss;
    return true;
}

/* Column by column. */
static void write_table(JsonWriter *json, const char *key, const char *const *fields, const void *rows,
                        size_t row_bytes, int count) {
    json_open_object(json, key);
    for (int field = 0; fields[field]; field++) {
        json_open_array(json, fields[field]);
        for (int64_t row = larger(count - MAX_STORED_ROWS, 0); row < count; row++)
            json_number(json, NULL, field_of((const char *)rows + row * row_bytes, field));
        json_close(json);
    }
    json_close(json);
}

char *history_to_text(const History *history) {
    HeapText text;
    JsonWriter json = {.file = heap_text_open(&text)};
    json_open_object(&json, NULL);
    write_table(&json, "epochs", EPOCH_FIELDS, history->epochs, sizeof(EpochReport), history->epoch_count);
    write_table(&json, "losses", LOSS_FIELDS, history->losses, sizeof(LossPoint), history->loss_count);
    json_number(&json, "open_loss", history->open.tally.loss);
    json_integer(&json, "open_correct", history->open.tally.correct);
    json_integer(&json, "open_samples", history->open.tally.samples);
    json_number(&json, "open_seconds", history->open.training_seconds);
    json_integer(&json, "best_epoch", history->best_epoch);
    json_number(&json, "best_merit", history->best_merit);
    json_number(&json, "best_loss", history->best_loss);
    json_close(&json);
    return heap_text_close(&text);
}

static double number_of(const Json *value) { return value && value->type == JSON_NUMBER ? value->number : NAN; }
static bool is_count(double number, double most) { return number >= 0 && number <= most; }

static int rows_of(const Json *table) {
    const Json *steps = json_member(table, "step");
    return steps ? steps->count : 0;
}

static void read_row(const Json *table, const char *const *fields, int index, void *row) {
    for (int field = 0; fields[field]; field++) {
        const Json *column = json_member(table, fields[field]);
        double value = number_of(column && index < column->count ? &column->items[index] : NULL);
        memcpy((char *)row + field * sizeof value, &value, sizeof value);
    }
}

static bool read_tables(const Json *root, History *history) {
    const Json *epochs = json_member(root, "epochs"), *losses = json_member(root, "losses");
    bool good = true;
    for (int i = 0; good && i < rows_of(epochs); i++) {
        EpochReport *report = APPEND(history->epochs, history->epoch_count);
        read_row(epochs, EPOCH_FIELDS, i, report);
        good = is_count(report->step, 0x1p53) && is_count(report->epoch, INT32_MAX);
    }
    for (int i = 0; good && i < rows_of(losses); i++) {
        LossPoint *point = APPEND(history->losses, history->loss_count);
        read_row(losses, LOSS_FIELDS, i, point);
        good = is_count(point->step, 0x1p53);
    }
    return good;
}

bool history_parse(const char *text, History *history, Error *error) {
    Json root;
    if (!json_parse(text, strlen(text), &root, error)) return false;
    double correct = number_of(json_member(&root, "open_correct")),
           samples = number_of(json_member(&root, "open_samples")),
           best_epoch = number_of(json_member(&root, "best_epoch"));
    bool good = read_tables(&root, history) && is_count(correct, 0x1p53) && is_count(samples, 0x1p53) &&
                is_count(best_epoch, INT32_MAX);
    if (good) {
        history->open.tally = (Tally){number_of(json_member(&root, "open_loss")), (int64_t)correct, (int64_t)samples};
        history->open.training_seconds = number_of(json_member(&root, "open_seconds"));
        history->best_epoch = (int32_t)best_epoch;
        history->best_merit = number_of(json_member(&root, "best_merit"));
        history->best_loss = number_of(json_member(&root, "best_loss"));
    }
    json_free(&root);
    return good || fail(error, "a count in its history is missing or out of range");
}

void history_free(History *history) {
    free(history->epochs);
    free(history->losses);
    *history = (History){0};
}
