#include "cli/flags/groups.h"

#include "base/file.h"
#include "cli/report/table.h"
#include "nn/parameters.h"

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
