#include "cli/report/classes.h"

#include "base/utf8.h"
#include "cli/report/banner.h"
#include "cli/report/figure.h"
#include "cli/report/mistakes.h"
#include "cli/report/page.h"

#include <math.h>

/* How many fit a terminal, and a page. */
enum { NAMED_IN_BANNER = 12, PRINTED_CLASSES = 20, PRINTED_WORST = 10, DRAWN_CLASSES = 50 };

void classes_print_counts(const Dataset *dataset, FILE *file) {
    if (dataset->built_in) return;
    int64_t *counts = dataset_class_counts(dataset);
    int fewest = 0, most = 0;
    char list[1024] = "";
    for (int i = 0; i < dataset->class_count; i++) {
        if (counts[i] < counts[fewest]) fewest = i;
        if (counts[i] > counts[most]) most = i;
        if (i < NAMED_IN_BANNER) PHRASE_ADD(list, ", ", "%.40s (%s)", dataset->class_names[i], grouped(counts[i]).text);
    }
    if (dataset->class_count <= NAMED_IN_BANNER) banner_line(file, "classes", "%s", list);
    else if (counts[fewest] == counts[most])
        banner_line(file, "classes", "%s training images each", grouped(counts[most]).text);
    else
        banner_line(file, "classes", "from %s training images (%s) to %s (%s)", grouped(counts[fewest]).text,
                    dataset->class_names[fewest], grouped(counts[most]).text, dataset->class_names[most]);
    free(counts);
}

/* A model's spare outputs go by their numbers. */
static void add_name(Table *table, const Dataset *dataset, int index) {
    if (index < dataset->class_count) table_text(table, "%s", dataset->class_names[index]);
    else table_text(table, "%d", index);
}

/* Of the classes in `indices`, or of the first `count` if that is NULL. */
static Table class_table(const Dataset *dataset, const Evaluation *score, const int *indices, int count) {
    static const Column single[] = {
        {"name", "class", TEXT},       {"samples", "images", 0}, {"precision", "precision", PERCENT},
        {"recall", "recall", PERCENT}, {"f1", "F1", PERCENT},    {0}};
    static const Column multi[] = {{"name", "class", TEXT},
                                   {"samples", "images", 0},
                                   {"precision", "precision", PERCENT},
                                   {"recall", "recall", PERCENT},
                                   {"f1", "F1", PERCENT},
                                   {"average_precision", "average precision", PERCENT},
                                   {0}};
    Table table = {.columns = dataset->label_sets ? multi : single};
    for (int i = 0; i < count; i++) {
        int index = indices ? indices[i] : i;
        const ClassMetrics *metrics = &score->classes[index];
        add_name(&table, dataset, index);
        table_number(&table, (double)metrics->samples);
        table_number(&table, metrics->precision);
        table_number(&table, metrics->recall);
        table_number(&table, metrics->f1);
        if (dataset->label_sets) table_number(&table, metrics->average_precision);
    }
    return table;
}

/* The classes that occur in the split or were predicted. */
typedef struct {
    int *indices;
    int count;
} ClassList;

static ClassList occurring_classes(const Evaluation *score) {
    ClassList list = {0};
    for (int i = 0; i < score->class_count; i++)
        if (score->classes[i].samples || score->classes[i].predicted) *APPEND(list.indices, list.count) = i;
    return list;
}

static void print_worst(const Dataset *dataset, const Evaluation *score, FILE *file) {
    float *badness = NEW(float, (size_t)score->class_count);
    for (int i = 0; i < score->class_count; i++)
        badness[i] = score->classes[i].samples ? 2 - (float)score->classes[i].f1 : 0;
    Prediction worst[PRINTED_WORST];
    predictions_choose(badness, score->class_count, PRINTED_WORST, worst);
    int indices[PRINTED_WORST], count = 0;
    for (; count < PRINTED_WORST && worst[count].probability > 0; count++) indices[count] = worst[count].index;
    free(badness);

    fputs("The classes with the lowest F1; --json has all:\n", file);
    Table table = class_table(dataset, score, indices, count);
    table_print(&table, file);
    table_free(&table);
}

static int32_t confused(const Evaluation *score, int truth, int predicted) {
    return score->confusion[truth * score->class_count + predicted];
}

/* A column is headed by the start of its class's name, since the rows have it whole and in the same order. */
static void print_confusion(const Dataset *dataset, const Evaluation *score, ClassList shown, FILE *file) {
    Column columns[PRINTED_CLASSES + 2] = {{NULL, "true \\ predicted", TEXT}};
    char titles[PRINTED_CLASSES][12];
    for (int i = 0; i < shown.count; i++) {
        int index = shown.indices[i], letters = shown.count > 8 ? 5 : 10;
        if (index < dataset->class_count)
            snprintf(titles[i], sizeof titles[i], "%.*s", letters, dataset->class_names[index]);
        else snprintf(titles[i], sizeof titles[i], "%d", index);
        columns[i + 1] = (Column){NULL, utf8_make_plain(titles[i]), 0};
    }
    Table table = {.columns = columns};
    for (int row = 0; row < shown.count; row++) {
        add_name(&table, dataset, shown.indices[row]);
        for (int i = 0; i < shown.count; i++)
            table_number(&table, confused(score, shown.indices[row], shown.indices[i]));
    }
    fputc('\n', file);
    table_print(&table, file);
    table_free(&table);
}

void classes_print_tables(const Dataset *dataset, const Evaluation *score, FILE *file) {
    ClassList shown = occurring_classes(score);
    if (shown.count > PRINTED_CLASSES) {
        print_worst(dataset, score, file);
    } else if (shown.count) {
        Table table = class_table(dataset, score, shown.indices, shown.count);
        table_print(&table, file);
        table_free(&table);
        if (score->confusion) print_confusion(dataset, score, shown, file);
    }
    if (shown.count) fputc('\n', file);
    free(shown.indices);
}

void classes_print_summary(const Dataset *dataset, const Evaluation *score, FILE *file) {
    if (!score->class_count) return;
    int largest = 0, never_found = 0, first_never = 0;
    for (int i = 0; i < dataset->class_count; i++) {
        if (score->classes[i].samples > score->classes[largest].samples) largest = i;
        if (score->classes[i].samples && !score->classes[i].correct && never_found++ == 0) first_never = i;
    }
    char name[64], more[40] = "";
    snprintf(name, sizeof name, "%s", dataset->class_names[first_never]);
    if (never_found > 1) snprintf(more, sizeof more, " and %d more classes", never_found - 1);
    if (never_found) fprintf(file, "never found: '%s'%s\n", utf8_make_plain(name), more);
    if (dataset->label_sets) {
        fprintf(file, "mean average precision: %.2f%%\n", 100 * score->mean_average_precision);
        return;
    }
    double always = (double)score->classes[largest].samples / (double)score->samples;
    snprintf(name, sizeof name, "%s", dataset->class_names[largest]);
    if (score->accuracy <= always && always < 1)
        fprintf(file, "no better than always answering '%s': %.2f%%\n", utf8_make_plain(name), 100 * always);
    fprintf(file, "balanced accuracy: %.2f%%\n", 100 * score->balanced_accuracy);
}

void classes_write_json(const Dataset *dataset, const Evaluation *score, JsonWriter *json) {
    json_number(json, "balanced_accuracy", score->balanced_accuracy);
    if (dataset->label_sets) json_number(json, "mean_average_precision", score->mean_average_precision);
    Table table = class_table(dataset, score, NULL, score->class_count);
    table_write_json(&table, json, "classes");
    table_free(&table);
    if (!score->confusion) {
        json_null(json, "confusion");
        return;
    }
    json_open_array(json, "confusion");
    for (int truth = 0; truth < score->class_count; truth++) {
        json_open_array(json, NULL);
        for (int i = 0; i < score->class_count; i++) json_integer(json, NULL, confused(score, truth, i));
        json_close(json);
    }
    json_close(json);
}

/* A cell is as dark as its share of the row, so that a small class's mistakes show. */
static void draw_confusion(const Evaluation *score, ClassList shown, const Table *names, FILE *page) {
    const Cell *cells = names->cells;
    int stride = table_columns(names);
    page_element(page, "h2", "Confusion matrix");
    fputs("<div class=\"scroll\"><table><tr><th class=\"text\">true \\ predicted</th>\n", page);
    for (int i = 0; i < shown.count; i++)
        page_element(page, shown.count > 8 ? "th style=\"writing-mode:vertical-rl\"" : "th", cells[i * stride].text);
    for (int row = 0; row < shown.count; row++) {
        fputs("</tr><tr>", page);
        page_element(page, "th class=\"text\"", cells[row * stride].text);
        for (int i = 0; i < shown.count; i++) {
            int32_t count = confused(score, shown.indices[row], shown.indices[i]);
            double shade = count ? 0.08 + 0.6 * count / (double)score->classes[shown.indices[row]].samples : 0;
            fprintf(page, "<td style=\"background:rgba(%s,%.2f)\">%d</td>", i == row ? "0,114,178" : "213,94,0", shade,
                    count);
        }
    }
    fputs("</tr></table></div>\n", page);
}

void classes_draw(const Dataset *dataset, const Evaluation *score, FILE *page) {
    ClassList shown = occurring_classes(score);
    if (!shown.count) return;
    Table table = class_table(dataset, score, shown.indices, shown.count);
    if (score->confusion && shown.count <= DRAWN_CLASSES) draw_confusion(score, shown, &table, page);
    mistakes_draw(dataset, score, page);
    page_table(page, "Classes", &table);
    table_free(&table);
    free(shown.indices);
}
