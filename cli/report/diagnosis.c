#include "cli/report/diagnosis.h"

#include "base/heap.h"
#include "base/text.h"
#include "cli/flags/help.h"
#include "cli/report/bandwidth.h"
#include "cli/report/banner.h"
#include "cli/report/cards.h"
#include "cli/report/figure.h"
#include "cli/report/page.h"

#include <math.h>

/* Below this share of a step, a cure would go unnoticed. */
static const double WORTH_CURING = 0.02;

/* From this share of a step on, lost time is mentioned even where nothing is at fault. */
static const double WORTH_TELLING = 0.1;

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

/* For someone else's job, and for --sync ddp, there is only one set of figures. */
static bool has_two_frameworks(const Checkup *checkup) {
    return !checkup->request->foreign.gradient_bytes && checkup->request->options.exchange.sync != SYNC_DDP;
}

/* For free(): "slow-link on GPUs 0, 1: 4.20 ms a step, 31.07 under DDP". */
static char *headline(const Checkup *checkup, const Finding *finding) {
    GpuList gpus = list_gpus(finding);
    char cost[96] = "cost unknown";
    if (!isnan(finding->ms[FRAMEWORK_OWN])) snprintf(cost, sizeof cost, "%.2f ms a step", finding->ms[FRAMEWORK_OWN]);
    if (has_two_frameworks(checkup) && !isnan(finding->ms[FRAMEWORK_DDP]))
        PHRASE_ADD(cost, ", ", "%.2f under DDP", finding->ms[FRAMEWORK_DDP]);
    if (!gpus.count) return heap_format("%s: %s", finding->check->id, cost);
    return heap_format("%s on GPU%s %s: %s", finding->check->id, plural(gpus.count), gpus.text, cost);
}

static const char *name_exchange(const ExchangeOptions *exchange) {
    if (exchange->sync == SYNC_CHIEF) return "With a parameter server";
    if (exchange->sync == SYNC_NONE) return "Without an exchange";
    return exchange->no_overlap ? "Without overlap" : "Under DDP";
}

static void print_speed(const Checkup *checkup, Framework framework, FILE *file) {
    const DoctorRequest *request = checkup->request;
    int workers = checkup->devices.count;
    double step_ms = checkup->step_ms[framework];
    if (framework == FRAMEWORK_DDP) fprintf(file, "Under PyTorch's DDP it would take %.2f ms (forecast)", step_ms);
    else if (request->foreign.gradient_bytes)
        fprintf(file,
                "Your job's %s of gradients take %.2f ms to exchange%s.\n%s a step would take %.2f ms on "
                "%d GPU%s",
                in_bytes((double)request->foreign.gradient_bytes).text, checkup->replay.exchange_ms,
                banner_label(&checkup->devices), name_exchange(&request->options.exchange), step_ms, workers,
                plural(workers));
    else
        fprintf(file, "A step of %s at batch %d takes %.2f ms on %d worker%s%s", request->model->source,
                request->options.recipe.batch, step_ms, workers, plural(workers), banner_label(&checkup->devices));
    if (workers > 1) fprintf(file, ": %.2f times the speed of one", workers * checkup->alone_ms / step_ms);
    fputs(".\n", file);
}

static void print_job_at_fault(const Diagnosis *diagnosis, Framework framework, double lost, FILE *file) {
    fprintf(file, "The exchange costs %.0f%% of the time, and no fault of the machine explains it.\n", 100 * lost);
    const Cure *best = NULL;
    for (const Cure *cure = diagnosis->cures; cure < diagnosis->cures + diagnosis->cure_count; cure++)
        if (cure->gain[framework] > (best ? best->gain[framework] : 1 + WORTH_CURING)) best = cure;
    if (best) fprintf(file, "%s: %.2f times the speed.\n", best->description, best->gain[framework]);
}

static void print_first_step(const Diagnosis *diagnosis, Framework framework, FILE *file) {
    const Checkup *checkup = &diagnosis->checkup;
    const Finding *first = diagnosis->findings;
    EACH_FINDING(finding, diagnosis, VERDICT_FOUND) if (finding->ms[framework] > first->ms[framework]) first = finding;
    double share = first->ms[framework] / checkup->step_ms[framework];
    double lost = 1 - checkup->alone_ms / checkup->step_ms[framework];
    if (first->verdict == VERDICT_FOUND && isnan(share)) fprintf(file, "Start with %s.\n", first->check->id);
    else if (first->verdict == VERDICT_FOUND && share >= WORTH_CURING)
        fprintf(file, "Start with %s, which costs about %.0f%% of the time.\n", first->check->id,
                fmin(100 * share, 99));
    else if (checkup->timed && lost >= WORTH_TELLING) print_job_at_fault(diagnosis, framework, lost, file);
    else if (first->verdict == VERDICT_FOUND)
        fprintf(file, "No finding costs this job as much as %.0f%% of its time.\n", 100 * WORTH_CURING);
    else fputs("Nothing that could be checked holds it back.\n", file);
}

/* Computing hides the exchange only if the job overlaps the two, and many do not. */
static void print_unhidden(const Diagnosis *diagnosis, FILE *file) {
    const Checkup *checkup = &diagnosis->checkup;
    double step_ms = checkup->compute_ms + checkup->replay.exchange_ms;
    if (step_ms < (1 + WORTH_TELLING) * checkup->step_ms[FRAMEWORK_OWN]) return;
    fprintf(
        file,
        "If your job does not overlap its exchange with the backward pass, expect only %.2f times the speed of one.\n",
        checkup->devices.count * checkup->alone_ms / step_ms);
    double share = diagnosis->findings->ms[FRAMEWORK_OWN] / checkup->step_ms[FRAMEWORK_OWN];
    if (share > 0 && share < WORTH_CURING) /* a costlier one was named above */
        fprintf(file, "Then look at %s first; --no-overlap gives the costs for that case.\n",
                diagnosis->findings->check->id);
}

static void print_answer(const Diagnosis *diagnosis, FILE *file) {
    const Checkup *checkup = &diagnosis->checkup;
    if (checkup->timed) print_speed(checkup, FRAMEWORK_OWN, file);
    if (*checkup->devices.fallback) {
        fprintf(file, "No real GPU was examined: %s\n", checkup->devices.fallback);
        return;
    }
    print_first_step(diagnosis, FRAMEWORK_OWN, file);
    if (checkup->timed && checkup->request->foreign.gradient_bytes) print_unhidden(diagnosis, file);
    if (has_two_frameworks(checkup) && checkup->devices.count > 1 && checkup->step_ms[FRAMEWORK_DDP] > 0) {
        print_speed(checkup, FRAMEWORK_DDP, file);
        print_first_step(diagnosis, FRAMEWORK_DDP, file);
    }
    for (const Cure *cure = diagnosis->cures; cure < diagnosis->cures + diagnosis->cure_count; cure++)
        if (cure->needed) fprintf(file, "%s.\n", cure->description);
}

static void print_gain(double gain, FILE *file) {
    if (isnan(gain)) fprintf(file, "%9s  ", "-");
    else fprintf(file, "%8.2fx  ", gain);
}

static void print_cures(const Diagnosis *diagnosis, FILE *file) {
    bool both = has_two_frameworks(&diagnosis->checkup);
    fprintf(file, "%s%9s  Each cure alone, and the speed to expect from it (forecast)\n", both ? "ringtrain  " : "",
            "DDP");
    for (const Cure *cure = diagnosis->cures; cure < diagnosis->cures + diagnosis->cure_count; cure++) {
        if (both) print_gain(cure->gain[FRAMEWORK_OWN], file);
        print_gain(cure->gain[FRAMEWORK_DDP], file);
        fprintf(file, "%s\n", cure->description);
    }
}

/* For free(). Where the list of cures is not at hand, the advice ends with those that answer the finding. */
static char *advice_with_gains(const Diagnosis *diagnosis, const Finding *finding) {
    HeapText advice;
    FILE *text = heap_text_open(&advice);
    fputs(finding->advice, text);
    for (const Cure *cure = diagnosis->cures; cure < diagnosis->cures + diagnosis->cure_count; cure++) {
        if (cure->finding != finding->check) continue;
        char gains[96] = "";
        if (has_two_frameworks(&diagnosis->checkup) && !isnan(cure->gain[FRAMEWORK_OWN]))
            PHRASE_ADD(gains, ", ", "%.2f times the speed in ringtrain", cure->gain[FRAMEWORK_OWN]);
        if (!isnan(cure->gain[FRAMEWORK_DDP]))
            PHRASE_ADD(gains, ", ", "%.2f times the speed under DDP", cure->gain[FRAMEWORK_DDP]);
        fprintf(text, " %s%s%s.", cure->description, *gains ? ": " : "", gains);
    }
    return heap_text_close(&advice);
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
        char *title = headline(&diagnosis->checkup, finding);
        printf("%d. %s\n", (int)(finding - diagnosis->findings) + 1, title);
        free(title);
        print_paragraph("evidence", finding->message, stdout);
        print_paragraph("advice", finding->advice, stdout);
        putchar('\n');
    }
    if (diagnosis->cure_count) print_cures(diagnosis, stdout), putchar('\n');
    print_unjudged(diagnosis, stdout);
    putchar('\n');
    print_answer(diagnosis, stdout);
}

static void write_finding(JsonWriter *json, const Diagnosis *diagnosis, const Finding *finding) {
    json_open_object(json, NULL);
    json_string(json, "id", finding->check->id);
    json_string(json, "message", finding->message);
    if (finding->verdict == VERDICT_FOUND) {
        json_open_array(json, "gpus");
        for (int gpu = 0; gpu < MAX_GPUS; gpu++)
            if (finding->gpus[gpu]) json_integer(json, NULL, gpu);
        json_close(json);
        char *advice = advice_with_gains(diagnosis, finding);
        json_string(json, "advice", advice);
        free(advice);
        json_number(json, "ms_per_step", finding->ms[FRAMEWORK_OWN]);
        json_number(json, "ddp_ms_per_step", finding->ms[FRAMEWORK_DDP]);
        json_bool(json, "hardware", finding->check->hardware);
    }
    json_close(json);
}

static void write_findings(JsonWriter *json, const char *key, const Diagnosis *diagnosis, Verdict verdict) {
    json_open_array(json, key);
    EACH_FINDING(finding, diagnosis, verdict) write_finding(json, diagnosis, finding);
    json_close(json);
}

static void write_cures(JsonWriter *json, const Diagnosis *diagnosis) {
    json_open_array(json, "cures");
    for (const Cure *cure = diagnosis->cures; cure < diagnosis->cures + diagnosis->cure_count; cure++) {
        json_open_object(json, NULL);
        json_string(json, "id", cure->id);
        json_string(json, "description", cure->description);
        json_number(json, "speedup", cure->gain[FRAMEWORK_OWN]);
        json_number(json, "ddp_speedup", cure->gain[FRAMEWORK_DDP]);
        json_close(json);
    }
    json_close(json);
}

static void write_foreign_job(JsonWriter *json, const Checkup *checkup) {
    json_string(json, "device", checkup->devices.simulated ? "simulated GPU" : checkup->devices.items[0].name);
    json_bool(json, "simulated", checkup->devices.simulated);
    json_integer(json, "gradient_bytes", checkup->request->foreign.gradient_bytes);
    json_integer(json, "input_bytes", checkup->request->foreign.input_bytes);
    json_number(json, "exchange_ms", checkup->timed ? checkup->replay.exchange_ms : NAN);
}

static void print_json(const Diagnosis *diagnosis, const Job *job) {
    const Checkup *checkup = &diagnosis->checkup;
    JsonWriter json = {.file = stdout};
    json_open_object(&json, NULL);
    write_findings(&json, "findings", diagnosis, VERDICT_FOUND);
    write_findings(&json, "unknown", diagnosis, VERDICT_UNKNOWN);
    write_cures(&json, diagnosis);
    if (checkup->request->foreign.gradient_bytes) {
        write_foreign_job(&json, checkup);
    } else {
        job_write_json(job, &json);
        json_integer(&json, "batch_size", checkup->request->options.recipe.batch);
    }
    json_integer(&json, "workers", checkup->devices.count);
    json_number(&json, "step_ms", checkup->timed ? checkup->step_ms[FRAMEWORK_OWN] : NAN);
    json_number(&json, "ddp_step_ms", checkup->timed ? checkup->step_ms[FRAMEWORK_DDP] : NAN);
    json_number(&json, "one_worker_step_ms", checkup->timed ? checkup->alone_ms : NAN);
    json_close(&json);
}

/* A row for every check. */
static void print_csv(const Diagnosis *diagnosis) {
    static const Column columns[] = {
        {"id", NULL, TEXT},      {"verdict", NULL, TEXT}, {"gpus", NULL, TEXT},         {"ms_per_step", NULL, 0},
        {"message", NULL, TEXT}, {"advice", NULL, TEXT},  {"ddp_ms_per_step", NULL, 0}, {0}};
    static const char *const verdicts[] = {"found", "unknown", "clear"};
    Table table = {.columns = columns};
    for (const Finding *finding = diagnosis->findings; finding < diagnosis->findings + CHECKS; finding++) {
        bool is_found = finding->verdict == VERDICT_FOUND;
        table_text(&table, "%s", finding->check->id);
        table_text(&table, "%s", verdicts[finding->verdict]);
        table_text(&table, "%s", list_gpus(finding).text);
        table_number(&table, is_found ? finding->ms[FRAMEWORK_OWN] : NAN);
        table_text(&table, "%s", finding->message ? finding->message : "");
        char *advice = advice_with_gains(diagnosis, finding);
        table_text(&table, "%s", is_found ? advice : "");
        free(advice);
        table_number(&table, is_found ? finding->ms[FRAMEWORK_DDP] : NAN);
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
        char *title = headline(&diagnosis->checkup, finding);
        page_element(page, "h2", title);
        page_element(page, "p", finding->message);
        page_element(page, "p class=\"advice\"", finding->advice);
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
    if (diagnosis->cure_count) {
        print_cures(diagnosis, heap_text_open(&listing));
        page_listing(page.stream, "Cures", &listing);
    }
    print_unjudged(diagnosis, heap_text_open(&listing));
    page_listing(page.stream, "Unknown and clear", &listing);

    const bool *blamed = diagnosis->findings[0].gpus; /* by the costliest finding */
    bandwidth_report_draw(&(BandwidthReport){&checkup->devices, checkup->machine, checkup->bandwidth}, blamed,
                          page.stream);
    if (checkup->trained) cards_draw(checkup->logs, checkup->gpu_count, page.stream);
    if (checkup->request->foreign.gradient_bytes) banner_print_devices(&checkup->devices, heap_text_open(&listing));
    else job_print_banner(job, heap_text_open(&listing));
    page_listing(page.stream, "Setup", &listing);
    return page_commit(&page, error);
}
