#include "cli/flags/groups.h"

#include "base/file.h"
#include "cli/report/table.h"
#include "runtime/machine/parse.h"

#include <string.h>

static const Option devices[] = {
    {"devices", "0,2|all|sim",
     "GPUs by number, or simulated ones. Default: all like GPUs, and the simulator where none is usable",
     FIELD(DeviceRequest, devices)},
    {"workers", "N", "Use the first N devices. Default: all of them, or 2 simulated ones",
     FIELD(DeviceRequest, workers), RANGE(1, MAX_DEVICES)},
    {"split", "K", "Cut each card into K equal slices, each a device", FIELD(DeviceRequest, split),
     RANGE(1, MAX_DEVICES)},
    {"machine", "FILE", "Simulate the machine of a machine file, or of pasted 'nvidia-smi topo -m' output",
     FIELD(DeviceRequest, machine)},
    {"kernels", "auto|hopper|mma|portable",
     "The highest tier of kernels to use. Default: the fastest that the card has",
     CUSTOM(DeviceRequest, kernels, parse_word)},
    {0},
};
const OptionGroup device_options = {"Devices", devices};

const char *sync_name(Sync sync) {
    static const char *const names[] = {
        [SYNC_AUTO] = "auto", [SYNC_RING] = "ring", [SYNC_CHIEF] = "chief", [SYNC_DDP] = "ddp", [SYNC_NONE] = "none"};
    return names[sync];
}

static const Option exchange[] = {
    {"sync", SYNC_CHOICES,
     "How gradients are exchanged: the fastest exact scheme, the textbook ring all-reduce, through worker 0, what "
     "PyTorch's DistributedDataParallel sends, or not at all",
     FIELD(ExchangeOptions, sync), .initial = "auto"},
    {"transport", "auto|peer|host", "How bytes travel: by peer copies, or through pinned host memory",
     FIELD(ExchangeOptions, transport), .initial = "auto"},
    {"no-overlap", NULL, "Start the exchange only after the whole backward pass", FIELD(ExchangeOptions, no_overlap)},
    {0},
};
const OptionGroup exchange_options = {"Exchange", exchange};

/* People know their model's size as "553MB" or "97.5MiB" as often as in the form of the other flags. */
static bool parse_size(const Option *option, const char *text, void *field, Error *error) {
    double bytes;
    if (!*text || text[strlen(text) - 1] != 'B') return parse_bytes(option, text, field, error);
    if (!word_to_size(text, &bytes, error)) return false;
    if (bytes > option->high) return fail(error, "%s is more than %.0f GiB", text, option->high / (1 << 30));
    *(int64_t *)field = (int64_t)bytes;
    return true;
}

static const Option foreign[] = {
    {"gradient-bytes", "SIZE",
     "What the job all-reduces in a step: 4 bytes for each trained parameter, as in 553MB or 528M",
     CUSTOM(ForeignJob, gradient_bytes, parse_size), RANGE(1, 0x1p42)},
    {"step-ms", "MS", "The time of its step on one GPU", FIELD(ForeignJob, step_ms), RANGE(0.001, 1e7)},
    {"input-bytes", "SIZE", "What it uploads to each GPU in a step. Default: nothing",
     CUSTOM(ForeignJob, input_bytes, parse_size), RANGE(0, 0x1p34)},
    {0},
};
const OptionGroup foreign_options = {"Someone else's job, in place of a model", foreign};

bool check_foreign_job(const Invocation *invocation, const ForeignJob *job, Error *error) {
    static const char *const about_a_model[] = {"model", "data", "one-gpu", "precision", "resident", "stream"};
    if (!job->gradient_bytes && !job->step_ms && !invocation_given(invocation, "input-bytes")) return true;
    if (!job->gradient_bytes || !job->step_ms)
        return fail(error, "someone else's job needs both --gradient-bytes and --step-ms");
    for (int i = 0; i < COUNT_OF(about_a_model); i++)
        if (invocation_given(invocation, about_a_model[i]))
            return fail(error, "--%s does not go with --gradient-bytes and --step-ms, which stand for the whole job",
                        about_a_model[i]);
    return true;
}

static const Option output[] = {
    {"json", NULL, "Print the results as one JSON document", FIELD(Output, json)},
    {"csv", NULL, "Print the table as CSV", FIELD(Output, csv)},
    {0},
};
const OptionGroup output_options = {"Output", output};

static const Option page[] = {
    {"report", "FILE.html", "Also write the results as one page with charts", .offset = 0, .parse = parse_text,
     .writes = true},
    {0},
};
const OptionGroup page_options = {"Output", page};

bool check_output(const char *flag, const char *path, Error *error) {
    return !path || file_check_writable(path, error) || fail(error, "--%s: %s", flag, error->message);
}
