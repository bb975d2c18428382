#include "cli/report/input.h"

#include "cli/report/banner.h"
#include "cli/report/figure.h"
#include "data/preview.h"

#include <math.h>

/* Rounded down, so that "all" is only said of all. */
static Figure share_of_images(double share) {
    Figure figure = {"all"};
    if (share < 1 - 1e-9) snprintf(figure.text, sizeof figure.text, "%.0f%%", floor(100 * share));
    return figure;
}

static const char *decoder_of(const Split *split, const DeviceSet *devices) {
    if (!split->originals.paths) return "";
    if (!preview_uses_gpu(split, devices->items[devices_own(devices).first].target)) return "; the CPU decodes";
    return split->preview.baseline_share < 1 ? "; the GPU decodes baseline JPEGs, and the CPU the rest"
                                             : "; the GPU decodes";
}

static void print_route(const Split *split, const char *name, CachePlan plan, const DeviceSet *devices, FILE *file) {
    if (split->slots || !split->count) return;
    char kept[200] = "";
    if (plan.device_bytes)
        PHRASE_ADD(kept, ", ", "%s on %s (%s)", share_of_images(plan.device_share).text,
                   devices->count == 1 ? "the GPU"
                   : plan.copies       ? "each GPU"
                                       : "the GPUs",
                   in_bytes((double)plan.device_bytes).text);
    if (plan.host_bytes)
        PHRASE_ADD(kept, ", ", "%s in host memory (%s)", share_of_images(plan.host_share).text,
                   in_bytes((double)plan.host_bytes).text);
    bool all_kept = plan.host_share + (plan.copies ? 0 : plan.device_share) > 1 - 1e-9 || plan.device_share == 1;
    if (!all_kept) PHRASE_ADD(kept, ", ", "%s", *kept ? "the rest streamed" : "streamed");
    banner_line(file, "", "%s images: %s%s", name, kept, decoder_of(split, devices));
}

void input_print_routes(const Dataset *dataset, const CachePlan plans[SPLITS], const DeviceSet *devices, FILE *file) {
    print_route(&dataset->train, "training", plans[0], devices, file);
    print_route(&dataset->validation, "validation", plans[1], devices, file);
    print_route(&dataset->test, "test", plans[2], devices, file);
}

void input_print_wait(double seconds, double reading_seconds, double decoding_seconds, double run_seconds, FILE *file) {
    double upload_seconds = seconds - reading_seconds - decoding_seconds;
    const char *cause = "uploaded; a faster PCIe link, or a set that stays on the GPU,";
    if (decoding_seconds > upload_seconds) cause = "decoded; more cores, smaller files or baseline JPEGs";
    if (reading_seconds > fmax(decoding_seconds, upload_seconds))
        cause = "read; a faster disk, or a local copy of the files,";
    fprintf(file, "the input is the bottleneck: %.0f%% of the time went to waiting for images to be %s would help\n",
            100 * seconds / run_seconds, cause);
}
