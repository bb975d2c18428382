/* Checks of the model and its data: on a sound machine, do the GPUs have enough to do? */
#include "measure/doctor/check.h"

#include <math.h>

/* The shares of a step from which idling is a finding, and the efficiency below which scaling is. */
static const double INPUT_SHARE = 0.1, LAUNCH_SHARE = 0.2, LEAST_EFFICIENCY = 0.6;

static void look_at_input(const Checkup *checkup, Finding *finding) {
    if (untrained(checkup, finding)) return;
    const DoctorRequest *request = checkup->request;
    if (!request->own_data) unknown(finding, "Your data was not tried: name it with --data.");
    else if (checkup->devices.simulated && !request->dataset->train.slots)
        unknown(finding, "The uploads keep up, but decoding takes no time on a simulated machine.");
    if (checkup->input_ms < INPUT_SHARE * checkup->step_ms) return;

    double bytes = (double)request->options.recipe.batch * request->dataset->train.slot_bytes;
    double upload_ms = 1e3 * bytes / checkup->bandwidth->hosts[0].upload.measured;
    found(finding, NO_GPU,
          "A worker waits %.3g ms of each step for its images. Uploading a batch takes %.3g ms; any more "
          "is reading and decoding.",
          checkup->input_ms, upload_ms);
    finding->ms = checkup->input_ms;
}

const Check input_bound_check = {
    .id = "input-bound",
    .look = look_at_input,
    .advice =
        "If it is the upload, use a faster PCIe slot. Otherwise store the images at about the model's input size, "
        "on a local disk, and give the process more cores. A set that fits in memory is uploaded only once, unless "
        "--stream is given.",
};

static void look_at_launching(const Checkup *checkup, Finding *finding) {
    if (untrained(checkup, finding)) return;
    double idle_ms = checkup->split.launch_ms, busy_ms = checkup->split.compute_ms;
    if (idle_ms < LAUNCH_SHARE * fmax(checkup->step_ms, idle_ms + busy_ms)) return;
    found(finding, NO_GPU,
          "A GPU computes for %.3g ms of a step, and idles for %.3g ms until the host has launched more.", busy_ms,
          idle_ms);
    finding->ms = fmin(idle_ms, checkup->step_ms);
}

const Check launch_bound_check = {
    .id = "launch-bound",
    .look = look_at_launching,
    .advice = "Raise --batch-size, so that each launch carries more work, and leave a free core for each worker.",
};

/* Neighbours that share power or memory compute more slowly, which is no fault of the model's size. */
static void look_at_scaling(const Checkup *checkup, Finding *finding) {
    if (untrained(checkup, finding)) return;
    int workers = checkup->devices.count;
    if (workers == 1) unknown(finding, "There is only one device.");
    double ideal_ms = fmax(checkup->alone_ms, fastest_pass_ms(checkup));
    double lost_ms = checkup->step_ms - ideal_ms - checkup->hardware_ms - checkup->input_ms;
    if (workers == 1 || ideal_ms > LEAST_EFFICIENCY * (ideal_ms + lost_ms)) return;
    found(finding, NO_GPU,
          "A step takes %.3g ms on one worker and %.3g ms on %d, so they are %.2f times as fast. There is "
          "too little computing to hide the exchange behind.",
          checkup->alone_ms, checkup->step_ms, workers, workers * checkup->alone_ms / checkup->step_ms);
    finding->ms = lost_ms;
}

const Check too_small_to_scale_check = {
    .id = "too-small-to-scale",
    .look = look_at_scaling,
    .advice = "Raise --batch-size, or use fewer workers: 'ringtrain scale' says how many. The other GPUs can run jobs "
              "of their own.",
};
