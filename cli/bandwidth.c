/* ringtrain bandwidth: what each link carries, beside what it should. measure/bandwidth.h does the measuring. */
#include "cli/commands.h"

#include "cli/flags/groups.h"
#include "cli/report/bandwidth.h"
#include "cli/report/banner.h"

#include <stdlib.h>

typedef struct {
    DeviceRequest devices;
    Output output;
    const char *page;
    int64_t bytes;
    int copies;
} Settings;

static const Option copy_table[] = {
    {"size", "BYTES", "Of one copy. Default: 32M, or 4M on the simulator", CUSTOM(Settings, bytes, parse_bytes),
     RANGE(1 << 10, 1 << 30)},
    {"copies", "N", "Timed copies for each figure. Default: 4, or 1 on the simulator", FIELD(Settings, copies),
     RANGE(1, 100)},
    {0},
};
static const OptionGroup copy_options = {"Copies", copy_table};

static const OptionUse options[] = {
    {.group = &copy_options},
    USE(device_options, Settings, devices, .without = "kernels"),
    USE(output_options, Settings, output),
    USE(page_options, Settings, page),
    {0},
};

static bool tell(const BandwidthReport *report, const Settings *settings, Error *error) {
    if (settings->output.json) bandwidth_print_json(report);
    else if (settings->output.csv) bandwidth_print_csv(report->bandwidth);
    else bandwidth_print_text(report);
    return !settings->page || bandwidth_report_write_page(report, settings->page, error);
}

static bool run(Invocation *invocation, Error *error) {
    const Settings *settings = invocation->settings;
    DeviceSet devices;
    if (!check_output("report", settings->page, error) || !devices_open(&settings->devices, &devices, error))
        return false;
    banner_print_devices(&devices, stderr);

    BandwidthPlan plan = bandwidth_default_plan(devices.simulated);
    if (settings->bytes) plan.bytes = (size_t)settings->bytes;
    if (settings->copies) plan.copies = settings->copies;
    Machine *machine = provider->describe();
    Bandwidth *bandwidth = bandwidth_measure(&devices, machine, &plan, error);
    bool done = bandwidth && tell(&(BandwidthReport){&devices, machine, bandwidth}, settings, error);
    if (!bandwidth || !bandwidth->stuck) devices_close(&devices);
    bandwidth_free(bandwidth);
    free(machine);
    return done;
}

static const Example examples[] = {
    {"bandwidth", "Every link of this machine"},
    {"bandwidth --devices 0,2 --report links.html", "Two GPUs, with heat maps"},
    {"bandwidth --split 8", "Eight slices that share one PCIe link"},
    {0},
};

const Command bandwidth_command = {
    .name = "bandwidth",
    .summary = "Measure the links between GPUs and to the host",
    .description = "Prints the connectivity and the one-way, two-way and latency matrices, with and without peer "
                   "access; the rates to and from the memory of each NUMA node; and all edges of the ring at once. "
                   "Beside each rate stands the one that its links should give. All data is checked.",
    .examples = examples,
    .options = options,
    .settings_bytes = sizeof(Settings),
    .run = run,
};
