#include "nn/train/board.h"

#include "base/heap.h"
#include "base/phrase.h"
#include "comm/ranks/roster.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

void board_open(Board *board) { pthread_mutex_init(&board->mutex, NULL); }

static void clear_readings(Board *board) {
    for (Logbook *log = board->logs; log < board->logs + board->workers; log++) {
        free(log->readings);
        log->readings = NULL;
        log->count = 0;
    }
    board->checked = 0;
}

void board_close(Board *board) {
    clear_readings(board);
    pthread_mutex_destroy(&board->mutex);
}

void board_start_leg(Board *board, Position start, int64_t steps) {
    clear_readings(board);
    board->start = start;
    board->steps = steps;
    board->begun = 0;
}

void board_end_leg(Board *board) {
    if (!devices_span_processes(board->devices)) return;
    Span own = devices_own(board->devices);
    int count = board->logs[own.first].count;
    Reading *all = NEW(Reading, board->workers * count);
    for (int rank = own.first; rank < own.end; rank++)
        memcpy(all + rank * count, board->logs[rank].readings, (size_t)count * sizeof *all);
    roster_gather(board->devices, all, (size_t)count * sizeof *all);
    for (int i = 0; i < count; i++)
        for (int rank = 0; rank < board->workers; rank++)
            if (board->devices->items[rank].remote) board_post(board, rank, &all[rank * count + i]);
    free(all);
}

int64_t board_steps_left(Board *board, int64_t done) {
    const atomic_bool *stop = board->options->stop;
    pthread_mutex_lock(&board->mutex);
    bool ending = board->failed || (stop && atomic_load(stop));
    if (ending && !devices_span_processes(board->devices)) board->steps = smaller(board->steps, board->begun + 2);
    board->begun = larger(board->begun, done + 1);
    int64_t left = board->steps - done;
    pthread_mutex_unlock(&board->mutex);
    return left;
}

static const Reading *reading_of(const Board *board, int rank) { return &board->logs[rank].readings[board->checked]; }

static int votes_for(const Board *board, uint64_t checksum) {
    int votes = 0;
    for (int rank = 0; rank < board->workers; rank++) votes += reading_of(board, rank)->gauges.checksum == checksum;
    return votes;
}

static bool check_replicas(const Board *board, int64_t step, Error *error) {
    if (!reading_of(board, 0)->has_checksum || board->options->exchange.sync == SYNC_NONE) return true;
    uint64_t common = reading_of(board, 0)->gauges.checksum;
    if (votes_for(board, common) == board->workers) return true;
    for (int rank = 1; rank < board->workers; rank++) {
        uint64_t checksum = reading_of(board, rank)->gauges.checksum;
        if (votes_for(board, checksum) > votes_for(board, common)) common = checksum;
    }

    char sides[2][MAX_DEVICES * 4] = {"", ""};
    int counts[2] = {0, 0};
    for (int rank = 0; rank < board->workers; rank++) {
        int side = reading_of(board, rank)->gauges.checksum == common;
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

static void report_progress(const Board *board, int64_t steps, double images_per_second) {
    const Course *course = board->course;
    Position latest = course_advance(course, board->start, steps - 1);
    Progress progress = {.step = latest.step + 1,
                         .steps = latest.step + course_left(course, latest),
                         .epoch = latest.epoch + 1,
                         .epochs = board->epochs,
                         .loss = board->last_loss,
                         .learning_rate = course_learning_rate(course, latest),
                         .images_per_second = images_per_second};
    if (board->options->on_progress) board->options->on_progress(&progress, board->options->listener);
}

static void check_readings(Board *board) {
    Tally tally = {0};
    double images = 0, seconds = 0;
    for (int rank = 0; rank < board->workers; rank++) {
        const Reading *reading = reading_of(board, rank);
        tally_add(&tally, reading->gauges.tally);
        images += (double)reading->images;
        seconds = fmax(seconds, reading->seconds);
    }
    int64_t steps = reading_of(board, 0)->steps, step = board->start.step + steps;
    board->failed = !check_replicas(board, step, &board->failure) || !check_loss(tally.loss, step, &board->failure);
    if (board->failed || !steps) return;

    tally_add(&board->tally, tally);
    board->last_loss = tally.loss / images;
    report_progress(board, steps, images / seconds);
}

static bool set_is_complete(const Board *board) {
    for (int rank = 0; rank < board->workers; rank++)
        if (board->logs[rank].count <= board->checked) return false;
    return true;
}

void board_post(Board *board, int rank, const Reading *reading) {
    Logbook *log = &board->logs[rank];
    pthread_mutex_lock(&board->mutex);
    *APPEND(log->readings, log->count) = *reading;
    if (reading->has_checksum) log->checksum = reading->gauges.checksum;
    if (board->start.step + reading->steps > board->steady_from) {
        log->steady_images += reading->images;
        log->steady_seconds += reading->seconds;
    }
    if (!board->failed && set_is_complete(board)) {
        check_readings(board);
        board->checked++;
    }
    pthread_mutex_unlock(&board->mutex);
}

/* Workers that exchange gradients go at the pace of the slowest. Independent ones each have their own. */
double board_images_per_second(const Board *board) {
    double slowest = 0, rate = 0;
    for (int rank = 0; rank < board->workers; rank++) slowest = fmax(slowest, board->logs[rank].steady_seconds);
    for (const Logbook *log = board->logs; log < board->logs + board->workers; log++) {
        double seconds = board->options->exchange.sync == SYNC_NONE ? log->steady_seconds : slowest;
        if (seconds > 0) rate += (double)log->steady_images / seconds;
    }
    return rate;
}
