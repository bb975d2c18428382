/* ringtrain show: a model's layers, and the plan that training it would follow. */
#include "cli/commands.h"

#include "cli/flags/groups.h"
#include "cli/job.h"
#include "cli/report/banner.h"
#include "cli/report/figure.h"
#include "cli/report/table.h"
#include "nn/blocks.h"

#include <math.h>

typedef struct {
    JobFlags job;
    DeviceRequest devices;
    ExchangeOptions exchange;
    Output output;
    const char *weights;
    int classes;
    bool graph;
    bool text, plain;
} Settings;

static const Option model_table[] = {
    {"weights", "FILE", "Show the model that these weights were saved with", FIELD(Settings, weights)},
    {"classes", "N",
     "The value of out=classes. Default: that of --data or --weights, else 10 for an input of up to 64x64 and 1000 "
     "for a larger one",
     FIELD(Settings, classes), RANGE(1, MAX_CLASSES)},
    {"data", "PATH|digits|synthetic", "Count the classes of this data set", FIELD(Settings, job.data)},
    {0},
};

static const Option output_table[] = {
    {"graph", NULL, "Print the step's graph instead: each operation with the tensors that it reads and writes",
     FIELD(Settings, graph)},
    {"text", NULL, "Print the model's file, as a start for one of your own", FIELD(Settings, text)},
    {"plain", NULL, "Print it with its blocks expanded, one layer a line", FIELD(Settings, plain)},
    {0},
};

static const OptionGroup source_options = {"Model and data", model_table}, text_options = {"Output", output_table};

static const OptionUse options[] = {
    USE(model_options, Settings, job),
    {.group = &source_options},
    USE(pass_options, Settings, job, .without = "mean|std"),
    USE(recipe_options, Settings, job,
        .without = "epochs|steps|seed|lr|backbone-lr-scale|nesterov|weight-decay|label-smoothing|schedule|warmup-"
                   "epochs|augment|no-shuffle"),
    USE(device_options, Settings, devices),
    USE(exchange_options, Settings, exchange),
    USE(output_options, Settings, output),
    {.group = &text_options},
    {0},
};

static Table layer_table(const Model *model) {
    static const Column columns[] = {{"type", "layer", TEXT},
                                     {"name", "name", TEXT},
                                     {"shape", "output", TEXT},
                                     {"parameters", "parameters", 0},
                                     {0}};
    Table table = {.columns = columns};
    for (const Layer *layer = model->layers; layer < model->layers + model->layer_count; layer++) {
        table_text(&table, "%s", layer_type_name(layer));
        table_text(&table, "%s", layer->name ? layer->name : "");
        table_text(&table, "%dx%dx%d", layer->shape.c, layer->shape.h, layer->shape.w);
        table_number(&table, (double)layer_trained_values(model, layer));
    }
    return table;
}

static Table operation_table(const Summary *summary) {
    static const Column columns[] = {{"graph", "graph", 0},    {"stream", "stream", TEXT},  {"pass", "pass", TEXT},
                                     {"layer", "layer", TEXT}, {"name", "operation", TEXT}, {"shape", "shape", TEXT},
                                     {"mflop", "MFLOP", 1},    {"mb", "MB moved", 2},       {0}};
    Table table = {.columns = columns};
    for (int i = 0; i < summary->operation_count; i++) {
        const OperationSummary *operation = &summary->operations[i];
        table_number(&table, operation->segment);
        table_text(&table, "%s", operation->communicates ? "communication" : "compute");
        table_text(&table, "%s", operation->pass);
        table_text(&table, "%s", operation->layer);
        table_text(&table, "%s", operation->name);
        table_text(&table, "%s", operation->shape);
        table_number(&table, operation->flops > 0 ? operation->flops / 1e6 : NAN);
        table_number(&table, operation->bytes / 1e6);
    }
    return table;
}

static const char *bucket_form(const BucketSummary *bucket) {
    if (bucket->factored) return "inputs and output gradients";
    return bucket->read_as_fp32 ? "gradients of biases and scales" : "gradients";
}

static Table bucket_table(const Summary *summary) {
    static const Column columns[] = {{"bucket", "bucket", 0},    {"layers", "layers", TEXT},
                                     {"values", "values", 0},    {"form", "handed over as", TEXT},
                                     {"scheme", "scheme", TEXT}, {0}};
    Table table = {.columns = columns};
    for (int i = 0; i < summary->bucket_count; i++) {
        const BucketSummary *bucket = &summary->buckets[i];
        table_number(&table, i);
        table_text(&table, "%s", bucket->layers);
        table_number(&table, (double)bucket->values);
        table_text(&table, "%s", bucket_form(bucket));
        table_text(&table, "%s", bucket->scheme);
    }
    return table;
}

typedef struct {
    const Model *model;
    SummaryRequest request;
    Summary summary;
    Table layers, operations, buckets;
} Showing;

static void print_text(const Showing *showing) {
    const SummaryRequest *request = &showing->request;
    const MemorySummary *memory = &showing->summary.memory;
    table_print(&showing->layers, stdout);
    printf("\nA training step in %s, on %d worker%s with a batch of %d%s. Channels are stored in eights.\n\n",
           precision_name(request->precision), request->workers, plural(request->workers), request->recipe.batch,
           request->workers > 1 ? " each" : "");
    table_print(&showing->operations, stdout);
    putchar('\n');
    table_print(&showing->buckets, stdout);
    putchar('\n');
    banner_line(stdout, "arithmetic", "%.4g GFLOP a step and worker", showing->summary.flops / 1e9);
    banner_line(stdout, "memory", "%s a worker, before data and buffers", in_bytes((double)memory->total_bytes).text);
    banner_line(stdout, "", "weights %s, optimizer %s, gradients %s, activations %s",
                in_bytes((double)memory->weights_bytes).text, in_bytes((double)memory->optimizer_bytes).text,
                in_bytes((double)memory->gradients_bytes).text, in_bytes((double)memory->activations_bytes).text);
    banner_line(stdout, "parameters", "%s, with %s outputs", grouped(model_trained_values(showing->model)).text,
                grouped(showing->model->outputs).text);
}

static void print_json(const Showing *showing) {
    JsonWriter json = {.file = stdout};
    json_open_object(&json, NULL);
    json_string(&json, "model", showing->model->source);
    json_integer(&json, "parameters", model_trained_values(showing->model));
    json_integer(&json, "outputs", showing->model->outputs);
    json_number(&json, "step_flops", showing->summary.flops);
    json_integer(&json, "device_bytes", (int64_t)showing->summary.memory.total_bytes);
    table_write_json(&showing->layers, &json, "layers");
    table_write_json(&showing->operations, &json, "operations");
    table_write_json(&showing->buckets, &json, "buckets");
    json_close(&json);
}

static bool show(const Job *job, const Settings *settings, Error *error) {
    int workers = job->has_devices ? job->devices.count : settings->devices.workers;
    Showing showing = {.model = &job->model,
                       .request = {.recipe = job->flags->recipe,
                                   .workers = workers ? workers : 1,
                                   .precision = job_precision(job),
                                   .exchange = settings->exchange,
                                   .no_fusion = job->flags->no_fusion,
                                   .listing = settings->graph ? stdout : NULL}};
    if (!summary_make(&job->model, &showing.request, &showing.summary, error)) return false;
    showing.layers = layer_table(&job->model);
    showing.operations = operation_table(&showing.summary);
    showing.buckets = bucket_table(&showing.summary);
    if (settings->graph) printf("%d operations\n", showing.summary.operation_count);
    else if (settings->output.json) print_json(&showing);
    else if (settings->output.csv) table_print_csv(&showing.layers, stdout);
    else print_text(&showing);
    table_free(&showing.layers);
    table_free(&showing.operations);
    table_free(&showing.buckets);
    summary_free(&showing.summary);
    return true;
}

static bool resolve(Job *job, const Settings *settings, Error *error) {
    if (settings->classes) return model_resolve(&job->model, settings->classes, error);
    if (!settings->job.data) return job_resolve_alone(job, error);
    DataRequest request = job_data_request(job);
    request.skip_statistics = request.stream = true; /* so that no photo is decoded */
    job->has_dataset = dataset_open(&request, &job->dataset, error);
    return job->has_dataset && model_resolve(&job->model, job->dataset.class_count, error);
}

static bool open_named_devices(Job *job, const DeviceRequest *request, Error *error) {
    if (!request->devices && !request->machine && !request->split && !request->kernels) return true;
    DeviceRequest unprobed = *request;
    unprobed.no_peers = true;
    job->has_devices = devices_open(&unprobed, &job->devices, error);
    return job->has_devices;
}

static bool print_plain(const Model *model, Error *error) {
    PlainLines lines;
    if (!blocks_expand(model->source, model->text, &lines, error)) return false;
    for (int i = 0; i < lines.count; i++) puts(lines.items[i].text);
    plain_lines_free(&lines);
    return true;
}

static bool run(Invocation *invocation, Error *error) {
    Settings *settings = invocation->settings;
    Job job = {.invocation = invocation, .flags = &settings->job};
    bool done = job_load_model(&job, settings->weights, error) && resolve(&job, settings, error);
    if (done && settings->plain) done = print_plain(&job.model, error);
    else if (done && settings->text) fputs(job.model.text, stdout);
    else done = done && open_named_devices(&job, &settings->devices, error) && show(&job, settings, error);
    job_close(&job);
    return done;
}

static const Example examples[] = {
    {"show --model vgg16 --workers 8", "What would eight workers compute and exchange?"},
    {"show --model resnet9 --text > mine.model", "Start a model of your own"},
    {0},
};

const Command show_command = {
    .name = "show",
    .summary = "Print a model's layers, shapes, parameters and plan",
    .description = "Prints a model's layers, then the plan of a training step: the fused operations, the buckets in "
                   "which gradients leave, and the memory. It needs no GPU: unless devices are named, it plans for one "
                   "worker in bf16.",
    .examples = examples,
    .options = options,
    .settings_bytes = sizeof(Settings),
    .run = run,
};
