#include "cli/report/diagnosis.h"

#include "base/heap.h"
#include "base/phrase.h"
#include "cli/flags/help.h"
#include "cli/report/bandwidth.h"
#include "cli/report/banner.h"
#include "cli/report/cards.h"
#include "cli/report/page.h"

#include <math.h>

/* Below this share of a step, a cure would go unnoticed. */
static const double WORTH_CURING = 0.02;

#define EACH_FINDING(finding, diagnosis, wanted)                                                                       \
    for (const Finding *finding = (diagnosis)->findings; finding < (diagnosis)->findings + CHECKS; finding++)          \
        if (finding->verdict == (wanted))

typedef struct {
    char text[4 * MAX_GPUS];
    int count;
} GpuList;

static GpuList list_gpus(const Finding *finding) {
    GpuList list = {"", 0};
    for (int gpu = 0; gpu < MAX_GPUS; gpu++) {
        if (finding->gpus[gpu]) PHRASE_ADD(list.text, ", ", "%d", gpu);
        list.count += finding->gpus[gpu];
    }
    return list;
}

/* For free(): "slow-link on GPUs 0, 1: 4.20 ms a step". */
static char *headline(const Finding *finding) {
    GpuList gpus = list_gpus(finding);
    char cost[48] = "cost unknown";
    if (!isnan(finding->ms)) snprintf(cost, sizeof cost, "%.2f ms a step", finding->ms);
    if (!gpus.count) return heap_format("%s: %s", finding->check->id, cost);
    return heap_format("%s on GPU%s %s: %s", finding->check->id, plural(gpus.count), gpus.text, cost);
}

static void print_speed(const Checkup *checkup, FILE *file) {
    int workers = checkup->devices.count;
    fprintf(file, "A step of %s at batch %d takes %.2f ms on %d worker%s%s", checkup->request->model->source,
            checkup->request->options.recipe.batch, checkup->step_ms, workers, plural(workers),
            banner_label(&checkup->devices));
    if (workers > 1) fprintf(file, ": %.2f times the speed of one", workers * checkup->alone_ms / checkup->step_ms);
    fputs(".\n", file);
}

static void print_answer(const Diagnosis *diagnosis, FILE *file) {
    const Checkup *checkup = &diagnosis->checkup;
    const Finding *first = diagnosis->findings;
    if (checkup->trained) print_speed(checkup, file);
    if (*checkup->devices.fallback) fprintf(file, "No real GPU was examined: %s\n", checkup->devices.fallback);
    else if (first->verdict != VERDICT_FOUND) fputs("Nothing that could be checked holds it back.\n", file);
    else if (isnan(first->ms)) fprintf(file, "Start with %s.\n", first->check->id);
    else if (first->ms < WORTH_CURING * checkup->step_ms)
        fprintf(file, "No finding costs this job as much as %.0f%% of its time.\n", 100 * WORTH_CURING);
    else
        fprintf(file, "Start with %s, which costs about %.0f%% of the time.\n", first->check->id,
                fmin(100 * first->ms / checkup->step_ms, 99));
}

static void print_paragraph(const char *label, const char *text, FILE *file) {
    banner_start(file, label);
    help_print_wrapped(text, BANNER_INDENT, file);
}

static void print_unjudged(const Diagnosis *diagnosis, FILE *file) {
    const char *label = "unknown";
    EACH_FINDING(finding, diagnosis, VERDICT_UNKNOWN) {
        banner_line(file, label, "%s: %s", finding->check->id, finding->message);
        label = "";
    }
    char clear[24 * CHECKS] = "";
    EACH_FINDING(finding, diagnosis, VERDICT_CLEAR) PHRASE_ADD(clear, ", ", "%s", finding->check->id);
    if (*clear) print_paragraph("clear", clear, file);
}

static void print_text(const Diagnosis *diagnosis) {
    EACH_FINDING(finding, diagnosis, VERDICT_FOUND) {
        char *title = headline(finding);
        printf("%d. %s\n", (int)(finding - diagnosis->findings) + 1, title);
        free(title);
        print_paragraph("evidence", finding->message, stdout);
        print_paragraph("advice", finding->check->advice, stdout);
        putchar('\n');
    }
    print_unjudged(diagnosis, stdout);
    putchar('\n');
    print_answer(diagnosis, stdout);
}

static void write_finding(JsonWriter *json, const Finding *finding) {
    json_open_object(json, NULL);
    json_string(json, "id", finding->check->id);
    json_string(json, "message", finding->message);
    if (finding->verdict == VERDICT_FOUND) {
        json_open_array(json, "gpus");
        for (int gpu = 0; gpu < MAX_GPUS; gpu++)
            if (finding->gpus[gpu]) json_integer(json, NULL, gpu);
        json_close(json);
        json_string(json, "advice", finding->check->advice);
        json_number(json, "ms_per_step", finding->ms);
        json_bool(json, "hardware", finding->check->hardware);
    }
    json_close(json);
}

static void write_findings(JsonWriter *json, const char *key, const Diagnosis *diagnosis, Verdict verdict) {
    json_open_array(json, key);
    EACH_FINDING(finding, diagnosis, verdict) write_finding(json, finding);
    json_close(json);
}

static void print_json(const Diagnosis *diagnosis, const Job *job) {
    const Checkup *checkup = &diagnosis->checkup;
    JsonWriter json = {.file = stdout};
    json_open_object(&json, NULL);
    write_findings(&json, "findings", diagnosis, VERDICT_FOUND);
    write_findings(&json, "unknown", diagnosis, VERDICT_UNKNOWN);
    job_write_json(job, &json);
    json_integer(&json, "workers", checkup->devices.count);
    json_integer(&json, "batch_size", checkup->request->options.recipe.batch);
    json_number(&json, "step_ms", checkup->trained ? checkup->step_ms : NAN);
    json_number(&json, "one_worker_step_ms", checkup->trained ? checkup->alone_ms : NAN);
    json_close(&json);
}

/* A row for every check. */
static void print_csv(const Diagnosis *diagnosis) {
    static const Column columns[] = {{"id", NULL, TEXT},
                                     {"verdict", NULL, TEXT},
                                     {"gpus", NULL, TEXT},
                                     {"ms_per_step", NULL, 0},
                                     {"message", NULL, TEXT},
                                     {"advice", NULL, TEXT},
                                     {0}};
    static const char *const verdicts[] = {"found", "unknown", "clear"};
    Table table = {.columns = columns};
    for (const Finding *finding = diagnosis->findings; finding < diagnosis->findings + CHECKS; finding++) {
        bool is_found = finding->verdict == VERDICT_FOUND;
        table_text(&table, "%s", finding->check->id);
        table_text(&table, "%s", verdicts[finding->verdict]);
        table_text(&table, "%s", list_gpus(finding).text);
        table_number(&table, is_found ? finding->ms : NAN);
        table_text(&table, "%s", finding->message ? finding->message : "");
        table_text(&table, "%s", is_found ? finding->check->advice : "");
    }
    table_print_csv(&table, stdout);
    table_free(&table);
}

void diagnosis_print(const Diagnosis *diagnosis, const Job *job, const Output *output) {
    if (output->json) print_json(diagnosis, job);
    else if (output->csv) print_csv(diagnosis);
    else print_text(diagnosis);
}

static void draw_findings(const Diagnosis *diagnosis, FILE *page) {
    EACH_FINDING(finding, diagnosis, VERDICT_FOUND) {
        char *title = headline(finding);
        page_element(page, "h2", title);
        page_element(page, "p", finding->message);
        page_element(page, "p class=\"advice\"", finding->check->advice);
        free(title);
    }
}

bool diagnosis_write_page(const Diagnosis *diagnosis, const Job *job, const char *path, Error *error) {
    const Checkup *checkup = &diagnosis->checkup;
    FileWriter page;
    if (!page_begin(path, &page, error, "Diagnosis%s", banner_label(&checkup->devices))) return false;
    HeapText listing;
    print_answer(diagnosis, heap_text_open(&listing));
    page_answer(page.stream, &listing);
    draw_findings(diagnosis, page.stream);
    print_unjudged(diagnosis, heap_text_open(&listing));
    page_listing(page.stream, "Unknown and clear", &listing);

    const bool *blamed = diagnosis->findings[0].gpus; /* by the dearest finding */
    bandwidth_report_draw(&(BandwidthReport){&checkup->devices, checkup->machine, checkup->bandwidth}, blamed,
                          page.stream);
    if (checkup->trained) cards_draw(checkup->logs, checkup->gpu_count, page.stream);
    job_print_banner(job, heap_text_open(&listing));
    page_listing(page.stream, "Setup", &listing);
    return page_commit(&page, error);
}
