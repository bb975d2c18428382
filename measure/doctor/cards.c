/* Checks of the cards themselves: does each keep its clock, and keep up with the others? */
#include "measure/doctor/check.h"

#include <math.h>

/* A healthy card under full load sits at its power cap, well below its top clock. Heat is never meant to slow it. */
static const double HOT_CLOCK_SHARE = 0.97, CAPPED_CLOCK_SHARE = 0.45;

/* Like cards differ by a few percent. */
static const double LEAST_LAG = 1.1;

/* The sample with the lowest clock among those that were held back too far; NULL if none was. */
static const Telemetry *worst_throttling(const CardLog *log) {
    const Telemetry *worst = NULL;
    for (const Telemetry *sample = log->samples; sample < log->samples + log->count; sample++) {
        double least = sample->throttle & ~(unsigned)THROTTLE_POWER_CAP ? HOT_CLOCK_SHARE : CAPPED_CLOCK_SHARE;
        if (!*throttle_names(sample->throttle).text || !(sample->clock_mhz < least * sample->top_clock_mhz)) continue;
        if (!worst || sample->clock_mhz < worst->clock_mhz) worst = sample;
    }
    return worst;
}

static void look_for_throttling(const Checkup *checkup, Finding *finding) {
    if (untrained(checkup, finding)) return;
    for (const CardLog *log = checkup->logs; log < checkup->logs + checkup->gpu_count; log++) {
        Telemetry all = card_log_summary(log);
        const Telemetry *worst = worst_throttling(log);
        if (!all.throttle_known || isnan(all.clock_mhz + all.top_clock_mhz))
            unknown(finding, "GPU %d does not tell its clock, or what holds it back.", log->card);
        if (!worst) continue;
        found(finding, log->card, "GPU %d fell to %.0f of %.0f MHz (%s).", log->card, worst->clock_mhz,
              worst->top_clock_mhz, throttle_names(worst->throttle).text);
        if (!isnan(all.celsius)) found(finding, log->card, "It reached %.0f Celsius.", all.celsius);

        double speed = fastest_pass_ms(checkup) / checkup->pass_ms[log->card];
        machine_with(checkup, finding)->gpus[log->card].behaviour.speed = speed;
        machine_without(checkup, finding)->gpus[log->card].behaviour.speed =
            speed * worst->top_clock_mhz / worst->clock_mhz;
    }
}

const Check throttling_check = {
    .id = "throttling",
    .hardware = true,
    .look = look_for_throttling,
    .advice = "For heat: leave a slot free beside the card, clean it, and raise the fans' speed. For power: check the "
              "limit in 'nvidia-smi -q -d POWER', the cables and the supply. Until then, --balance gives the card "
              "fewer images.",
    .repair = "Cool the throttling cards, or give them more power",
};

static const char LEAVE_OUT_ADVICE[] =
    "Leave it out, with --devices or CUDA_VISIBLE_DEVICES: the others are faster without it. A card that is there to "
    "drive the display should not train. If it is like the others, look in nvidia-smi for another program on it, or a "
    "lower power limit or clock.";

static void look_for_slow_gpus(const Checkup *checkup, Finding *finding) {
    if (untrained(checkup, finding)) return;
    if (checkup->gpu_count == 1) unknown(finding, "There is no second card to compare with.");
    double fastest = fastest_pass_ms(checkup);
    for (const CardLog *log = checkup->logs; log < checkup->logs + checkup->gpu_count; log++) {
        double ms = checkup->pass_ms[log->card];
        if (ms < LEAST_LAG * fastest || worst_throttling(log)) continue;
        found(finding, log->card, "GPU %d (%s) computes a batch in %.3g ms, and the fastest GPU in %.3g.", log->card,
              checkup->machine->gpus[log->card].name, ms, fastest);
        machine_with(checkup, finding)->gpus[log->card].behaviour.speed = fastest / ms;

        /* With it, all go at its pace. Without it, there is one fewer. */
        if (checkup->gpu_count / ms < (checkup->gpu_count - 1) / fastest) finding->advice = LEAVE_OUT_ADVICE;
    }
}

const Check slow_gpu_check = {
    .id = "slow-gpu",
    .hardware = true,
    .look = look_for_slow_gpus,
    .advice = "The others wait for it every step. Look in nvidia-smi for another program on it, a display, or a lower "
              "power limit or clock. Otherwise train with --balance, or leave it out with --devices.",
    .repair = "Bring the slow cards up to the fastest one's speed",
};
