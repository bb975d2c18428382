#include "nn/train/progress.h"

#include "base/heap.h"
#include "base/text.h"
#include "comm/ranks/roster.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

void progress_open(Progress *progress) { pthread_mutex_init(&progress->mutex, NULL); }

static void clear_readings(Progress *progress) {
    for (WorkerLog *log = progress->logs; log < progress->logs + progress->workers; log++) {
        free(log->readings);
        log->readings = NULL;
        log->count = 0;
    }
    progress->checked = 0;
}

void progress_close(Progress *progress) {
    clear_readings(progress);
    pthread_mutex_destroy(&progress->mutex);
}

void progress_start_interval(Progress *progress, Position start, int64_t steps) {
    clear_readings(progress);
    progress->start = start;
    progress->steps = steps;
    progress->begun = 0;
}

void progress_end_interval(Progress *progress) {
    if (!devices_span_processes(progress->devices)) return;
    Span own = devices_own(progress->devices);
    int count = progress->logs[own.first].count;
    Reading *all = NEW(Reading, progress->workers * count);
    for (int rank = own.first; rank < own.end; rank++)
        memcpy(all + rank * count, progress->logs[rank].readings, (size_t)count * sizeof *all);
    roster_gather(progress->devices, all, (size_t)count * sizeof *all);
    for (int i = 0; i < count; i++)
        for (int rank = 0; rank < progress->workers; rank++)
            if (progress->devices->items[rank].remote) progress_post(progress, rank, &all[rank * count + i]);
    free(all);
}

int64_t progress_steps_left(Progress *progress, int64_t done) {
    const atomic_bool *stop = progress->options->stop;
    pthread_mutex_lock(&progress->mutex);
    bool ending = progress->failed || (stop && atomic_load(stop));
    if (ending && !devices_span_processes(progress->devices))
        progress->steps = smaller(progress->steps, progress->begun + 2);
    progress->begun = larger(progress->begun, done + 1);
    int64_t left = progress->steps - done;
    pthread_mutex_unlock(&progress->mutex);
    return left;
}

static const Reading *reading_of(const Progress *progress, int rank) {
    return &progress->logs[rank].readings[progress->checked];
}

static int votes_for(const Progress *progress, uint64_t checksum) {
    int votes = 0;
    for (int rank = 0; rank < progress->workers; rank++)
        votes += reading_of(progress, rank)->metrics.checksum == checksum;
    return votes;
}

static bool check_replicas(const Progress *progress, int64_t step, Error *error) {
    if (!reading_of(progress, 0)->has_checksum || progress->options->exchange.sync == SYNC_NONE) return true;
    uint64_t common = reading_of(progress, 0)->metrics.checksum;
    if (votes_for(progress, common) == progress->workers) return true;
    for (int rank = 1; rank < progress->workers; rank++) {
        uint64_t checksum = reading_of(progress, rank)->metrics.checksum;
        if (votes_for(progress, checksum) > votes_for(progress, common)) common = checksum;
    }

    char sides[2][MAX_DEVICES * 4] = {"", ""};
    int counts[2] = {0, 0};
    for (int rank = 0; rank < progress->workers; rank++) {
        int side = reading_of(progress, rank)->metrics.checksum == common;
        PHRASE_ADD(sides[side], ", ", "%d", rank);
        counts[side]++;
    }
    return fail_run(error,
                    "after step %lld the weights of worker%s %s differ from those of worker%s %s: a copy between GPUs "
                    "has gone wrong. Try --transport host, and check the links with 'ringtrain allreduce'",
                    (long long)step, plural(counts[0]), sides[0], plural(counts[1]), sides[1]);
}

static bool check_loss(double loss, int64_t step, Error *error) {
    return isfinite(loss) ||
           fail_run(error, "the loss is no longer finite by step %lld; try a lower --lr, or --warmup-epochs",
                    (long long)step);
}

static void report_progress(const Progress *progress, int64_t steps, double images_per_second) {
    const Schedule *schedule = progress->schedule;
    Position latest = schedule_advance(schedule, progress->start, steps - 1);
    ProgressReport report = {.step = latest.step + 1,
                             .steps = latest.step + schedule_left(schedule, latest),
                             .epoch = latest.epoch + 1,
                             .epochs = progress->epochs,
                             .loss = progress->last_loss,
                             .learning_rate = schedule_learning_rate(schedule, latest),
                             .images_per_second = images_per_second};
    if (progress->options->on_progress) progress->options->on_progress(&report, progress->options->listener);
}

static void check_readings(Progress *progress) {
    Tally tally = {0};
    double images = 0, seconds = 0;
    for (int rank = 0; rank < progress->workers; rank++) {
        const Reading *reading = reading_of(progress, rank);
        tally_add(&tally, reading->metrics.tally);
        images += (double)reading->images;
        seconds = fmax(seconds, reading->seconds);
    }
    int64_t steps = reading_of(progress, 0)->steps, step = progress->start.step + steps;
    progress->failed =
        !check_replicas(progress, step, &progress->failure) || !check_loss(tally.loss, step, &progress->failure);
    if (progress->failed || !steps) return;

    tally_add(&progress->tally, tally);
    progress->last_loss = tally.loss / images;
    report_progress(progress, steps, images / seconds);
}

static bool set_is_complete(const Progress *progress) {
    for (int rank = 0; rank < progress->workers; rank++)
        if (progress->logs[rank].count <= progress->checked) return false;
    return true;
}

void progress_post(Progress *progress, int rank, const Reading *reading) {
    WorkerLog *log = &progress->logs[rank];
    pthread_mutex_lock(&progress->mutex);
    *APPEND(log->readings, log->count) = *reading;
    if (reading->has_checksum) log->checksum = reading->metrics.checksum;
    if (progress->start.step + reading->steps > progress->steady_from) {
        log->steady_images += reading->images;
        log->steady_seconds += reading->seconds;
    }
    if (!progress->failed && set_is_complete(progress)) {
        check_readings(progress);
        progress->checked++;
    }
    pthread_mutex_unlock(&progress->mutex);
}

/* Workers that exchange gradients go at the pace of the slowest. Independent ones each have their own. */
double progress_images_per_second(const Progress *progress) {
    double slowest = 0, rate = 0;
    for (int rank = 0; rank < progress->workers; rank++) slowest = fmax(slowest, progress->logs[rank].steady_seconds);
    for (const WorkerLog *log = progress->logs; log < progress->logs + progress->workers; log++) {
        double seconds = progress->options->exchange.sync == SYNC_NONE ? log->steady_seconds : slowest;
        if (seconds > 0) rate += (double)log->steady_images / seconds;
    }
    return rate;
}
