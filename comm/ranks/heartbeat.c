#include "comm/ranks/heartbeat.h"

#include "comm/links/handoff.h"

#include <math.h>
#include <stdio.h>
#include <unistd.h>

static const double TICK_SECONDS = 0.004, BEAT_SECONDS = 0.25;

/* Time for the others to fail in the same way, and for process 0 to print its message first. */
static const double GRACE_SECONDS = 2;

/* A warning comes after this share of the deadline, since the launcher may end the job sooner without naming the
 * process. */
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

static int own_process, processes;
static const ProcessName *process_names;
static Peer peers[MAX_PROCESSES];
static Beat own_last;
static double deadline, ticked_at, failed_seconds;
static atomic_bool beating, finishing;
static Handoff all_finished;

static const char *name_of(int process) {
    return beating || finishing ? process_names[process].text : "another MPI rank";
}

void heartbeat_start(int process, int count, const ProcessName *names, double deadline_seconds) {
    own_process = process, processes = count, process_names = names;
    deadline = deadline_seconds;
    ticked_at = wall_seconds();
    handoff_init(&all_finished, MESSAGE_THREAD);
    beating = true;
}

static _Noreturn void abort_job(const Error *error) {
    fprintf(stderr, "ringtrain: %s\n", error->message);
    alarm(ABORT_SECONDS);
    library_abort((int)error->status);
}

bool heartbeat_test(Transfer *transfer, int process) {
    TransferState state = library_test(transfer);
    if (state == TRANSFER_BROKEN) {
        Error error;
        error_set(&error, STATUS_FAILED, "the connection to %s is broken; ending the job", name_of(process));
        abort_job(&error);
    }
    return state == TRANSFER_DONE;
}

static void receive_beats(Peer *peer, int process) {
    while (!peer->finished) {
        if (!peer->listening)
            library_receive(&peer->incoming, process, TAG_HEARTBEAT, &peer->heard, sizeof peer->heard);
        peer->listening = !heartbeat_test(&peer->incoming, process);
        if (peer->listening) return;
        peer->silent_seconds = 0;
        peer->finished = peer->heard.last;
    }
}

static void send_beat(Peer *peer, int process, bool last) {
    static const bool not_last = false;
    if (peer->sending) peer->sending = !heartbeat_test(&peer->outgoing, process);
    if (peer->sending || peer->told_last || (!last && ticked_at - peer->sent_at < BEAT_SECONDS)) return;
    if (last) library_send(&peer->outgoing, process, TAG_HEARTBEAT, &own_last, sizeof own_last);
    else library_send(&peer->outgoing, process, TAG_HEARTBEAT, &not_last, sizeof not_last);
    peer->sending = true, peer->told_last = last, peer->sent_at = ticked_at;
}

/* From inside, being cut off looks as if all the others had stopped. */
static _Noreturn void report_silence(int process) {
    int silent = 0;
    for (int other = 0; other < processes; other++) silent += peers[other].silent_seconds > deadline / 2;
    bool cut_off = silent > 1 && silent == processes - 1;
    Error error;
    error_set(
        &error, STATUS_FAILED,
        "%s %s for %g s; ending the job. If the network is only slow, set RINGTRAIN_RANK_DEADLINE to more seconds",
        name_of(cut_off ? own_process : process),
        cut_off ? "is cut off: it has heard from no other MPI rank" : "is dead, stopped or cut off: it has been silent",
        deadline);
    abort_job(&error);
}

static Error first_failure(void) {
    for (int process = 0; process < processes; process++) {
        Error outcome = peers[process].heard.outcome;
        if (!peers[process].finished || outcome.status == STATUS_DONE) continue;
        if (process > 0) error_set(&outcome, outcome.status, "%s: %s", name_of(process), outcome.message);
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
    if (suspect && !peer->suspected && own_process == 0)
        warning("%s has been silent for %.0f s", name_of(process), peer->silent_seconds);
    peer->suspected = suspect;
    if (peer->silent_seconds > deadline + (own_process == 0 ? 0 : GRACE_SECONDS)) report_silence(process);
}

/* True once the last beats have gone both ways. */
static bool tick_peer(int process, bool last, double seconds) {
    Peer *peer = &peers[process];
    if (!peer->finished) peer->silent_seconds += seconds;
    receive_beats(peer, process);
    send_beat(peer, process, last);
    watch_silence(peer, process);
    return peer->finished && peer->told_last && !peer->sending;
}

/* A long gap between two ticks counts as a short one: this process was suspended, and the others may have been too. */
void heartbeat_tick(void) {
    if (!beating || wall_seconds() - ticked_at < TICK_SECONDS) return;
    double seconds = fmin(wall_seconds() - ticked_at, BEAT_SECONDS);
    ticked_at = wall_seconds();
    bool last = finishing, over = last;
    if (last) peers[own_process] = (Peer){.heard = own_last, .finished = true};
    for (int process = 0; process < processes; process++)
        if (process != own_process) over &= tick_peer(process, last, seconds);
    if (!over && own_process == 0) abort_after_failure(seconds);
    if (!over) return;
    beating = false;
    handoff_pass(&all_finished, MAIN_THREAD);
}

Error heartbeat_finish(const Error *outcome) {
    own_last = (Beat){true, *outcome};
    finishing = true;
    handoff_sleep(&all_finished, MAIN_THREAD);
    return first_failure();
}
