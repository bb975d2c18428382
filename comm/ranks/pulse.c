#include "comm/ranks/pulse.h"

#include "comm/ranks/post.h"
#include "comm/ranks/world.h"

#include <math.h>
#include <stdio.h>
#include <unistd.h>

static const double TICK_SECONDS = 0.004, BEAT_SECONDS = 0.25;

/* For the others to fail in the same way, and for rank 0 to speak first. */
static const double GRACE_SECONDS = 2;

/* Of the deadline. The launcher may notice a lost host sooner, and it does not say which rank was there. */
static const double WARNING_SHARE = 1.0 / 6, LEAST_WARNING_SECONDS = 1;

/* An abort that cannot reach every host may hang. */
enum { ABORT_SECONDS = 3 };

typedef struct {
    bool last;
    Error outcome; /* travels only with the last */
} Beat;

typedef struct {
    Beat heard;
    Transfer incoming, outgoing;
    bool listening, sending, told_last, finished, suspected;
    double silent_seconds, sent_at;
} Peer;

static Peer peers[MAX_PROCESSES];
static Beat own_last;
static double deadline, ticked_at, failed_seconds;
static atomic_bool beating, finishing;
static Handoff all_finished;

void pulse_start(double deadline_seconds) {
    deadline = deadline_seconds;
    ticked_at = wall_seconds();
    handoff_init(&all_finished, POST_THREAD);
    beating = true;
}

static _Noreturn void abort_job(const Error *error) {
    fprintf(stderr, "ringtrain: %s\n", error->message);
    alarm(ABORT_SECONDS);
    library_abort((int)error->status);
}

bool pulse_test(Transfer *transfer, int process) {
    TransferState state = library_test(transfer);
    if (state == TRANSFER_BROKEN) {
        Error error;
        error_set(&error, STATUS_FAILED, "the connection to %s is broken; ending the job", world_name(process));
        abort_job(&error);
    }
    return state == TRANSFER_DONE;
}

static void listen_to(Peer *peer, int process) {
    while (!peer->finished) {
        if (!peer->listening) library_receive(&peer->incoming, process, TAG_PULSE, &peer->heard, sizeof peer->heard);
        peer->listening = !pulse_test(&peer->incoming, process);
        if (peer->listening) return;
        peer->silent_seconds = 0;
        peer->finished = peer->heard.last;
    }
}

static void speak_to(Peer *peer, int process, bool last) {
    static const bool not_last = false;
    if (peer->sending) peer->sending = !pulse_test(&peer->outgoing, process);
    if (peer->sending || peer->told_last || (!last && ticked_at - peer->sent_at < BEAT_SECONDS)) return;
    if (last) library_send(&peer->outgoing, process, TAG_PULSE, &own_last, sizeof own_last);
    else library_send(&peer->outgoing, process, TAG_PULSE, &not_last, sizeof not_last);
    peer->sending = true, peer->told_last = last, peer->sent_at = ticked_at;
}

/* From inside, being cut off looks as if all the others had stopped. */
static _Noreturn void report_silence(int process) {
    int silent = 0;
    for (int other = 0; other < world_size(); other++) silent += peers[other].silent_seconds > deadline / 2;
    bool cut_off = silent > 1 && silent == world_size() - 1;
    Error error;
    error_set(
        &error, STATUS_FAILED,
        "%s %s for %g s; ending the job. If the network is only slow, set RINGTRAIN_RANK_DEADLINE to more seconds",
        world_name(cut_off ? world_process() : process),
        cut_off ? "is cut off: it has heard from no other rank" : "is dead, stopped or cut off: it has been silent",
        deadline);
    abort_job(&error);
}

static Error first_failure(void) {
    for (int process = 0; process < world_size(); process++) {
        Error outcome = peers[process].heard.outcome;
        if (!peers[process].finished || outcome.status == STATUS_DONE) continue;
        if (process > 0) error_set(&outcome, outcome.status, "%s: %s", world_name(process), outcome.message);
        return outcome;
    }
    return (Error){.status = STATUS_DONE};
}

static void abort_after_failure(double seconds) {
    Error failure = first_failure();
    if (failure.status != STATUS_DONE && (failed_seconds += seconds) > GRACE_SECONDS) abort_job(&failure);
}

static void watch_silence(Peer *peer, int process) {
    bool suspect = peer->silent_seconds > fmax(WARNING_SHARE * deadline, LEAST_WARNING_SECONDS);
    if (suspect && !peer->suspected && world_is_first())
        warning("%s has been silent for %.0f s", world_name(process), peer->silent_seconds);
    peer->suspected = suspect;
    if (peer->silent_seconds > deadline + (world_is_first() ? 0 : GRACE_SECONDS)) report_silence(process);
}

/* True once the last beats have gone both ways. */
static bool tend_peer(int process, bool last, double seconds) {
    Peer *peer = &peers[process];
    if (!peer->finished) peer->silent_seconds += seconds;
    listen_to(peer, process);
    speak_to(peer, process, last);
    watch_silence(peer, process);
    return peer->finished && peer->told_last && !peer->sending;
}

/* A long gap between two ticks counts as a short one: this process was suspended, and the others may have been too. */
void pulse_tend(void) {
    if (!beating || wall_seconds() - ticked_at < TICK_SECONDS) return;
    double seconds = fmin(wall_seconds() - ticked_at, BEAT_SECONDS);
    ticked_at = wall_seconds();
    bool last = finishing, over = last;
    if (last) peers[world_process()] = (Peer){.heard = own_last, .finished = true};
    for (int process = 0; process < world_size(); process++)
        if (process != world_process()) over &= tend_peer(process, last, seconds);
    if (!over && world_is_first()) abort_after_failure(seconds);
    if (!over) return;
    beating = false;
    handoff_pass(&all_finished, MAIN_THREAD);
}

Error pulse_finish(const Error *outcome) {
    own_last = (Beat){true, *outcome};
    finishing = true;
    handoff_sleep(&all_finished, MAIN_THREAD);
    return first_failure();
}
