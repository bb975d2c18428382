/* Checks of the model and its data: on a sound machine, do the GPUs have enough to do? */
#include "measure/doctor/check.h"

#include <math.h>

/* The shares of a step from which idling is a finding, and the efficiency below which scaling is. */
static const double INPUT_SHARE = 0.1, LAUNCH_SHARE = 0.2, LEAST_EFFICIENCY = 0.6;

/* Gives the finding its cost, as far as the findings before it have left any of the GPUs' idle time unexplained. */
static void charge(const Checkup *checkup, Finding *finding, double ms) {
    double busy_ms = is_foreign(checkup) ? checkup->alone_ms : fmin(checkup->split.compute_ms, checkup->alone_ms);
    for (Framework framework = 0; framework < FRAMEWORKS; framework++)
        finding->ms[framework] =
            fmax(0, fmin(ms, checkup->step_ms[framework] - busy_ms - checkup->explained_ms[framework]));
}

static void look_at_foreign_input(const Checkup *checkup, Finding *finding) {
    if (!checkup->request->foreign.input_bytes) unknown(finding, "Give the size of a GPU's batch with --input-bytes.");
    if (!checkup->timed || checkup->input_ms < INPUT_SHARE * checkup->step_ms[FRAMEWORK_OWN]) return;
    found(finding, NO_GPU, "Uploading a batch takes %.1f ms while all GPUs upload, and computing it %.1f.",
          checkup->replay.upload_ms, checkup->compute_ms);
    finding->advice = "Upload the images as bytes and convert them on the GPU, or use a faster PCIe slot.";
    charge(checkup, finding, checkup->input_ms);
}

static const char READING_ADVICE[] =
    "Copy the data to a local SSD, or store the images at about the model's input size. "
    "'ringtrain decode --data PATH' times reading and decoding apart.";
static const char DECODING_ADVICE[] =
    "Store the images as baseline JPEGs, which the GPU decodes, and at about the model's input "
    "size; or give the process more cores. 'ringtrain decode --data PATH' times each decoder.";

static void look_at_input(const Checkup *checkup, Finding *finding) {
    if (is_foreign(checkup)) look_at_foreign_input(checkup, finding);
    if (is_foreign(checkup) || untrained(checkup, finding)) return;
    const DoctorRequest *request = checkup->request;
    if (!request->own_data) unknown(finding, "Your data was not tried: name it with --data.");
    else if (checkup->devices.simulated && !request->dataset->train.slots)
        unknown(finding, "The uploads keep up, but decoding takes no time on a simulated machine.");
    if (checkup->input_ms < INPUT_SHARE * checkup->step_ms[FRAMEWORK_OWN]) return;

    double upload_ms = fmax(0, checkup->input_ms - checkup->read_ms - checkup->decode_ms);
    found(finding, NO_GPU,
          "A worker waits %.3g ms of each step for its images: %.3g for the disk, %.3g for decoding and %.3g for the "
          "upload.",
          checkup->input_ms, checkup->read_ms, checkup->decode_ms, upload_ms);
    if (checkup->read_ms > fmax(checkup->decode_ms, upload_ms)) finding->advice = READING_ADVICE;
    else if (checkup->decode_ms > upload_ms) finding->advice = DECODING_ADVICE;
    charge(checkup, finding, checkup->input_ms);
}

const Check input_bound_check = {
    .id = "input-bound",
    .look = look_at_input,
    .advice =
        "Use a faster PCIe slot. A set that fits in the GPUs' memory is uploaded only once, unless --stream is given.",
};

static void look_at_launching(const Checkup *checkup, Finding *finding) {
    if (is_foreign(checkup)) unknown(finding, "Only the job itself could show this.");
    if (is_foreign(checkup) || untrained(checkup, finding)) return;
    double idle_ms = checkup->split.launch_ms, busy_ms = checkup->split.compute_ms;
    if (idle_ms < LAUNCH_SHARE * fmax(checkup->step_ms[FRAMEWORK_OWN], idle_ms + busy_ms)) return;
    found(finding, NO_GPU,
          "A GPU computes for %.3g ms of a step, and idles for %.3g ms until the host has launched more.", busy_ms,
          idle_ms);
    charge(checkup, finding, idle_ms);
}

const Check launch_bound_check = {
    .id = "launch-bound",
    .look = look_at_launching,
    .advice = "Raise --batch-size, so that each launch carries more work, and leave a free core for each worker.",
};

/* Neighbours that share power or memory compute more slowly, which is no fault of the model's size. */
static void look_at_scaling(const Checkup *checkup, Finding *finding) {
    if (!checkup->timed) unknown(finding, "The job was not timed: %s.", checkup->obstacle.message);
    int workers = checkup->devices.count;
    if (workers == 1) unknown(finding, "There is only one device.");
    if (finding->verdict == VERDICT_UNKNOWN) return;

    double ideal_ms = fmax(checkup->alone_ms, is_foreign(checkup) ? 0 : fastest_pass_ms(checkup)), lost_ms[FRAMEWORKS];
    for (Framework framework = 0; framework < FRAMEWORKS; framework++)
        lost_ms[framework] = fmax(0, checkup->step_ms[framework] - ideal_ms - checkup->explained_ms[framework]);
    if (ideal_ms > LEAST_EFFICIENCY * (ideal_ms + lost_ms[FRAMEWORK_OWN])) return;
    found(finding, NO_GPU,
          "A step takes %.2f ms on one worker, and would take %.2f ms on %d even with nothing else wrong. There is too "
          "little computing to hide the exchange behind.",
          checkup->alone_ms, ideal_ms + lost_ms[FRAMEWORK_OWN], workers);
    for (Framework framework = 0; framework < FRAMEWORKS; framework++) finding->ms[framework] = lost_ms[framework];
}

const Check too_small_to_scale_check = {
    .id = "too-small-to-scale",
    .look = look_at_scaling,
    .advice =
        "Raise the batch size, or use fewer workers: 'ringtrain forecast' says how many. The other GPUs can run jobs "
        "of their own.",
};
