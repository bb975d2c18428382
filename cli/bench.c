/* ringtrain bench: times and checks single kernels, for given shapes or for every layer of a model. */
#include "cli/commands.h"

#include "base/counting.h"
#include "base/heap.h"
#include "base/text.h"
#include "cli/flags/groups.h"
#include "cli/job.h"
#include "cli/report/banner.h"
#include "cli/report/table.h"
#include "measure/bench/measure.h"

#include <math.h>
#include <string.h>

enum { MAX_SIDE = 1 << 24, MOST_SIDES = 5 };

/* After the first two, in the order of TensorRole. */
typedef enum { PASSES_USUAL, PASSES_ALL, PASSES_FORWARD, PASSES_DATA, PASSES_WEIGHTS } Passes;

typedef struct {
    JobFlags job;
    DeviceRequest devices;
    Output output;
    const char *shapes;
    int window, stride, pad, dilation, groups;
    bool average;
    Passes passes;
    double seconds;
} Settings;

static const Option shape_table[] = {
    {"shape", "SHAPE[,SHAPE...]",
     "In place of a model's layers: MxNxK for gemm, NxHxWxCxK for conv (batch, height, width, input and output "
     "channels), NxHxWxC for pool and layernorm, NxTxHxD for attention (batch, tokens, heads and their size)",
     FIELD(Settings, shapes)},
    {"window", "N", "The side of that convolution's or pool's window. Default: 3 for conv, 2 for pool",
     FIELD(Settings, window), RANGE(1, 1024)},
    {"stride", "N", "Default: 1 for conv, the window for pool", FIELD(Settings, stride), RANGE(1, 1024)},
    {"pad", "N", "Default: dilation (window - 1) / 2 for conv, 0 for pool", FIELD(Settings, pad), RANGE(0, 1024)},
    {"dilation", "N", "The distance between a convolution's taps", FIELD(Settings, dilation), RANGE(1, 1024),
     .initial = "1"},
    {"groups", "N", "The groups of a convolution's channels; as many as there are channels makes it depthwise",
     FIELD(Settings, groups), RANGE(1, MAX_SIDE), .initial = "1"},
    {"average", NULL, "Pool by the average, not the maximum", FIELD(Settings, average)},
    {"pass", "auto|all|forward|data|weights",
     "The forward pass or one of its two gradients; auto is all, but only the product itself for gemm --shape",
     FIELD(Settings, passes), .initial = "auto"},
    {"seconds", "X", "How long to time each row, after a warm-up of a third as long", FIELD(Settings, seconds),
     RANGE(1e-3, 60), .initial = "0.5"},
    {0},
};
static const OptionGroup shape_options = {"What to time", shape_table};

static const OptionUse options[] = {
    USE(model_options, Settings, job),
    {.group = &shape_options},
    USE(pass_options, Settings, job, .without = "mean|std"),
    USE(device_options, Settings, devices, .without = "workers|machine"),
    USE(output_options, Settings, output),
    {0},
};

/* In the order of KernelKind. */
static const char kind_words[] = "gemm|conv|pool|attention|layernorm";
static const struct {
    const char *form;
    int sides;
    const char *needless; /* the flags of --shape that mean nothing to it */
} kinds[] = {{"MxNxK", 3, "window|stride|pad|dilation|groups|average"},
             {"NxHxWxCxK", 5, "average"},
             {"NxHxWxC", 4, "dilation|groups"},
             {"NxTxHxD", 4, "window|stride|pad|dilation|groups|average"},
             {"NxHxWxC", 4, "window|stride|pad|dilation|groups|average"}};

static const char *const pass_names[PASS_COUNT] = {"forward", "data", "weights"};

typedef struct {
    const Invocation *invocation;
    const Settings *settings;
    KernelKind kind;
    Job job;
    WorkloadList workloads;
    Ceiling ceiling;
    Table table;
    double total_ms;
    const Workload *wrong; /* the first whose error is too large */
} Bench;

static bool check_flags(const Bench *bench, Error *error) {
    static const char *const shape_flags[] = {"window", "stride", "pad", "dilation", "groups", "average"};
    bool shapes = bench->settings->shapes != NULL;
    if (shapes && (invocation_given(bench->invocation, "model") || invocation_given(bench->invocation, "batch-size")))
        return fail(error, "--shape takes the place of --model and --batch-size");
    for (int i = 0; i < COUNT_OF(shape_flags); i++) {
        if (!invocation_given(bench->invocation, shape_flags[i])) continue;
        if (text_is_among(shape_flags[i], kinds[bench->kind].needless))
            return fail(error, "bench %s has no --%s", bench->invocation->operands[0], shape_flags[i]);
        if (!shapes) return fail(error, "--%s needs --shape", shape_flags[i]);
    }
    return true;
}

static bool parse_sides(const char *text, KernelKind kind, int *sides, Error *error) {
    char *copy = heap_copy(text), *rest = copy;
    int count = 0;
    bool numbers = true;
    while (numbers && rest && count < kinds[kind].sides)
        numbers = text_to_int(strsep(&rest, "x"), 1, MAX_SIDE, &sides[count++], error);
    bool whole = numbers && !rest && count == kinds[kind].sides;
    free(copy);
    if (whole && kind == KERNEL_ATTENTION && (int64_t)sides[2] * sides[3] > MAX_SIDE)
        return fail(error, "--shape: the heads of '%s' have more than %d channels in all", text, MAX_SIDE);
    return whole || fail(error, "--shape: '%s' is not %s with each from 1 to %d", text, kinds[kind].form, MAX_SIDE);
}

static LayerSize size_of_shape(const Bench *bench, const int *sides) {
    const Settings *settings = bench->settings;
    if (bench->kind == KERNEL_GEMM)
        return (LayerSize){
            KERNEL_GEMM, {sides[0], 1, 1, sides[2]}, sides[1], .window = WINDOW_OF(1, 1, 1, 0), .groups = 1};
    if (bench->kind == KERNEL_LAYERNORM)
        return (LayerSize){
            KERNEL_LAYERNORM, {sides[0], sides[1], sides[2], sides[3]}, sides[3], WINDOW_OF(1, 1, 1, 0), .groups = 1};
    if (bench->kind == KERNEL_ATTENTION) {
        int32_t width = sides[2] * sides[3];
        return (LayerSize){
            KERNEL_ATTENTION, {sides[0], 1, sides[1], 3 * width}, width, WINDOW_OF(1, 1, 1, 0), .groups = sides[2]};
    }
    bool pool = bench->kind == KERNEL_POOL;
    int side = settings->window ? settings->window : pool ? 2 : 3;
    int stride = settings->stride ? settings->stride : pool ? side : 1;
    int pad = pool ? 0 : settings->dilation * (side - 1) / 2;
    if (invocation_given(bench->invocation, "pad")) pad = settings->pad;
    Window window = {side, side, stride, stride, pad, pad, settings->dilation, settings->dilation};
    return (LayerSize){bench->kind,
                       {sides[0], sides[1], sides[2], sides[3]},
                       sides[pool ? 3 : 4],
                       window,
                       .groups = settings->groups,
                       .average = settings->average};
}

static unsigned wanted_passes(const Bench *bench) {
    Passes passes = bench->settings->passes;
    if (passes == PASSES_USUAL && bench->kind == KERNEL_GEMM && bench->settings->shapes) passes = PASSES_FORWARD;
    return passes >= PASSES_FORWARD ? 1U << (passes - PASSES_FORWARD) : ~0U;
}

static bool add_shapes(Bench *bench, Error *error) {
    char *copy = heap_copy(bench->settings->shapes), *rest = copy;
    bool added = true;
    while (added && rest) {
        const char *shape = strsep(&rest, ",");
        int sides[MOST_SIDES] = {0};
        added = parse_sides(shape, bench->kind, sides, error) &&
                workloads_add(&bench->workloads, shape, size_of_shape(bench, sides), wanted_passes(bench), error);
    }
    free(copy);
    return added;
}

static bool add_model(Bench *bench, Error *error) {
    Job *job = &bench->job;
    return job_load_model(job, NULL, error) && job_resolve_alone(job, error) &&
           workloads_add_model(&bench->workloads, &job->model, bench->kind, job->flags->recipe.batch,
                               wanted_passes(bench), error);
}

static bool choose_workloads(Bench *bench, Error *error) {
    const Invocation *invocation = bench->invocation;
    if (invocation->operand_count != 1) return fail(error, "say which kernels to time: bench %s", kind_words);
    unsigned kind;
    if (!text_to_choice(invocation->operands[0], kind_words, &kind, error)) return false;
    bench->kind = kind;
    if (!check_flags(bench, error) || !(bench->settings->shapes ? add_shapes : add_model)(bench, error)) return false;
    return bench->workloads.count || fail(error, "there is no such %s layer or pass to time", invocation->operands[0]);
}

static const Column columns[] = {{"name", NULL, TEXT},
                                 {"layer", "layer", TEXT},
                                 {"pass", "pass", TEXT},
                                 {"shape", "shape", TEXT},
                                 {NULL, "window", TEXT},
                                 {"window_h", NULL, 0},
                                 {"window_w", NULL, 0},
                                 {"stride", NULL, 0},
                                 {"pad", NULL, 0},
                                 {"operation", NULL, TEXT},
                                 {"count", "layers", 0},
                                 {"ms", "time (ms)", 4},
                                 {"tflops", "TFLOP/s", 2},
                                 {"gbps", "GB/s", 0},
                                 {"ceiling_share", "of ceiling", PERCENT},
                                 {"error", NULL, 0},
                                 {NULL, "error", TEXT},
                                 {"stride_w", NULL, 0},
                                 {"pad_w", NULL, 0},
                                 {"dilation", NULL, 0},
                                 {"dilation_w", NULL, 0},
                                 {"groups", NULL, 0},
                                 {0}};

static void add_window_text(Table *table, const Conv *conv) {
    Window window = conv->window;
    char text[128] = "";
    PHRASE_ADD(text, "", "%dx%d stride %d", window.h, window.w, window.stride_h);
    if (window.stride_w != window.stride_h) PHRASE_ADD(text, "x", "%d", window.stride_w);
    PHRASE_ADD(text, " ", "pad %d", window.pad_h);
    if (window.pad_w != window.pad_h) PHRASE_ADD(text, "x", "%d", window.pad_w);
    if (window_is_dilated(window)) PHRASE_ADD(text, " ", "dilation %dx%d", window.dilation_h, window.dilation_w);
    if (conv->groups > 1) PHRASE_ADD(text, " ", "groups %d", conv->groups);
    table_text(table, "%s", text);
}

static void add_description(Table *table, const Workload *workload) {
    Shape x = workload->conv.x;
    Window window = workload->conv.window;
    int inputs = workload->conv.x_channels, outputs = workload->conv.y_channels;
    table_text(table, "%s %s", workload->layer, pass_names[workload->result]);
    table_text(table, "%s", workload->layer);
    table_text(table, "%s", pass_names[workload->result]);
    if (workload->kind == KERNEL_GEMM) table_text(table, "%dx%dx%d", x.n, outputs, inputs);
    else if (workload->kind == KERNEL_CONV) table_text(table, "%dx%dx%dx%dx%d", x.n, x.h, x.w, inputs, outputs);
    else if (workload->kind == KERNEL_ATTENTION)
        table_text(table, "%dx%dx%dx%d", x.n, x.h * x.w, workload->conv.groups, outputs / workload->conv.groups);
    else table_text(table, "%dx%dx%dx%d", x.n, x.h, x.w, inputs);
    if (workload->kind != KERNEL_CONV && workload->kind != KERNEL_POOL) table_number(table, NAN);
    else add_window_text(table, &workload->conv);
    table_number(table, window.h), table_number(table, window.w);
    table_number(table, window.stride_h), table_number(table, window.pad_h);
    const char *const operations[] = {"gemm", "conv", workload->average ? "avgpool" : "maxpool", "attention",
                                      "layernorm"};
    table_text(table, "%s", operations[workload->kind]);
    table_number(table, workload->count);
}

static void add_row(Bench *bench, const Workload *workload, Measurement measured) {
    Table *table = &bench->table;
    add_description(table, workload);
    table_number(table, measured.ms);
    table_number(table, workload_flops(workload) / measured.ms / 1e9);
    table_number(table, workload_bytes(workload) / measured.ms / 1e6);
    table_number(table, ceiling_share(bench->ceiling, workload, measured.ms));
    table_number(table, measured.error), table_text(table, "%.1e", measured.error);
    Window window = workload->conv.window;
    table_number(table, window.stride_w), table_number(table, window.pad_w);
    table_number(table, window.dilation_h), table_number(table, window.dilation_w);
    table_number(table, workload->conv.groups);
    bench->total_ms += workload->count * measured.ms;
    if (!measured.correct && !bench->wrong) bench->wrong = workload;
}

static bool measure(Bench *bench, Error *error) {
    const Device *device = &bench->job.devices.items[0];
    Precision precision = job_precision(&bench->job);
    for (int i = 0; i < bench->workloads.count; i++) bench->workloads.items[i].precision = precision;
    banner_print_devices(&bench->job.devices, stderr);
    job_print_precision(&bench->job, stderr);
    device_enter(device);
    if (!measure_prepare(device, &bench->workloads, error) ||
        !measure_ceiling(device, precision, &bench->ceiling, error))
        return false;
    for (int i = 0; i < bench->workloads.count; i++) {
        Measurement measured;
        if (!measure_workload(device, &bench->workloads.items[i], bench->settings->seconds, &measured, error))
            return false;
        add_row(bench, &bench->workloads.items[i], measured);
    }
    return true;
}

static void print_json(const Bench *bench) {
    JsonWriter json = {.file = stdout};
    json_open_object(&json, NULL);
    job_write_json(&bench->job, &json);
    json_number(&json, "copy_gbps", bench->ceiling.copy_bytes_per_second / 1e9);
    json_number(&json, "peak_tflops", bench->ceiling.flops_per_second / 1e12);
    json_number(&json, "total_ms", bench->total_ms);
    table_write_json(&bench->table, &json, "rows");
    json_close(&json);
}

static void print_text(const Bench *bench) {
    const char *label = banner_label(&bench->job.devices);
    table_print(&bench->table, stdout);
    putchar('\n');
    banner_line(stdout, "total", "%.4f ms for all layers%s", bench->total_ms, label);
    banner_line(stdout, "ceiling", "%.0f GB/s read and written by a copy%s", bench->ceiling.copy_bytes_per_second / 1e9,
                label);
    if (!isnan(bench->ceiling.flops_per_second))
        banner_line(stdout, "", "%.0f TFLOP/s at the highest clock, by the data sheet",
                    bench->ceiling.flops_per_second / 1e12);
}

static bool report(const Bench *bench, Error *error) {
    if (bench->settings->output.json) print_json(bench);
    else if (bench->settings->output.csv) table_print_csv(&bench->table, stdout);
    else print_text(bench);
    return !bench->wrong || fail_run(error, "the %s pass of %s differs from the reference",
                                     pass_names[bench->wrong->result], bench->wrong->layer);
}

static bool run(Invocation *invocation, Error *error) {
    Settings *settings = invocation->settings;
    Bench bench = {invocation, settings, .job = {invocation, &settings->job, .has_model = false},
                   .table = {.columns = columns}};
    settings->devices.workers = 1;
    if (choose_workloads(&bench, error))
        bench.job.has_devices = devices_open(&settings->devices, &bench.job.devices, error);
    bool done = bench.job.has_devices && measure(&bench, error) && report(&bench, error);
    table_free(&bench.table);
    free(bench.workloads.items);
    job_close(&bench.job);
    return done;
}

static const Example examples[] = {
    {"bench gemm --shape 4096x4096x4096", "How near to the card's peak is a large matrix product?"},
    {"bench conv --model vgg16 --batch-size 64", "Time all three passes of each of a model's convolutions"},
    {"bench pool --shape 256x112x112x64 --window 3 --stride 2 --pad 1", "Hold a pool against the copy rate"},
    {"bench attention --shape 256x197x6x64", "Time both passes of ViT-S's attention"},
    {0},
};

const Command bench_command = {
    .name = "bench",
    .summary = "Time and check the kernels, layer by layer",
    .description =
        "Runs each kernel alone on one device, on random data that is not in the cache, and prints its median "
        "time. Its ceiling is the copy rate or the peak rate of arithmetic, whichever allows less. The error is "
        "the largest among sampled results, against a reference in double precision, as a share of the largest "
        "of them. One beyond what rounding explains ends the command with status 1.",
    .operands = "gemm|conv|pool|attention|layernorm",
    .examples = examples,
    .options = options,
    .settings_bytes = sizeof(Settings),
    .run = run,
};
