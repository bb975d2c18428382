/* The kernels of the collectives: sums that may reach through peer mappings, and flags by which GPUs wait for each
 * other.
 *
 * Arrays start on 16-byte bounds and are counted in 32-bit words: a float, or two bf16 values. A bf16 sum is rounded
 * after every addition, as it is on its way round a ring. */
#pragma once

#include "cu/types.h"

enum { MAX_PEERS = 16, COLLECTIVE_THREADS = 128, WORDS_PER_LOAD = 4 };

/* A checksum is the sum of this over some words, so it can be made in any order and in any pieces. The product keeps
 * two flipped bits from cancelling each other. */
SHARED_INLINE uint64_t word_checksum(uint32_t word) { return (uint64_t)word * (word ^ 0x9e3779b1U); }

/* Every target becomes the sum of the sources, added from first to last. One source is copied bit for bit. An array may
 * be both a source and a target. */
typedef struct {
    const uint32_t *sources[MAX_PEERS];
    uint32_t *targets[MAX_PEERS];
    uint64_t *checksum; /* gains the checksums of the last `checked_count` sources */
    uint32_t words;
    int32_t source_count, target_count, checked_count;
    Precision precision;
} SumArgs;

/* checksums[i] gains the checksum of the words from bounds[i] to bounds[i + 1] - 1. Parts start on 16-byte bounds. */
typedef struct {
    const uint32_t *data;
    uint64_t *checksums;
    uint32_t bounds[MAX_PEERS + 1];
    int32_t part_count;
} PartChecksumArgs;

/* Each block of the one-shot all-reduce has a row of flags to itself, and the barrier has the last. */
enum { ONE_SHOT_BLOCKS = 16, BARRIER_ROW = ONE_SHOT_BLOCKS, FLAG_ROWS };
enum { ONE_SHOT_WORDS = ONE_SHOT_BLOCKS * COLLECTIVE_THREADS * WORDS_PER_LOAD };

/* What the peers write into, for one rank. Each word has one writer, so no atomic operation crosses a link. */
typedef struct {
    uint32_t flags[FLAG_ROWS][MAX_PEERS];         /* the last round that each peer has reached */
    uint32_t inbox[MAX_PEERS][2][ONE_SHOT_WORDS]; /* by sender, for even and odd rounds. Only `ranks` are allocated */
} Mailbox;

/* In pinned memory, where the watchdog reads it. A GPU that has waited long shows for whom, and leaves on `abort`. */
typedef struct FlagWatch {
    uint32_t abort;
    uint32_t stalls[MAX_PEERS][MAX_PEERS]; /* [rank][peer]: 0, or a number that stands for one wait */
} FlagWatch;

/* The arguments of the barrier, which returns once every rank's stream has reached its own. All that the ranks wrote
 * before it can be read after it. */
typedef struct {
    Mailbox *mailboxes[MAX_PEERS];
    uint32_t *rounds; /* for each row, how many this rank has finished. The GPU counts, so a graph can be replayed */
    FlagWatch *watch;
    int32_t rank, ranks;
} Peers;

/* A whole all-reduce of up to ONE_SHOT_WORDS: each rank writes its data into every inbox, waits for the others, and
 * adds its own inbox up in the order of the ranks. */
typedef struct {
    Peers peers;
    uint32_t *data;
    uint64_t *sent, *received; /* NULL, or checksums: sent[peer] gains the data's, and *received the inbox's */
    uint32_t words;
    Precision precision;
} OneShotArgs;

/* How many images all workers have in this micro-batch, if a full one has `joint_rows`. */
SHARED_INLINE int32_t joint_samples(const StepState *step, int32_t joint_rows) {
    int32_t left = step->global_samples - step->micro_batch * joint_rows;
    return left < 0 ? 0 : left < joint_rows ? left : joint_rows;
}

/* Scales two arrays of sums over all workers' images, which lie one after the other, to this worker's share of them. */
typedef struct {
    const float *joint;
    float *first, *second;
    const StepState *step;
    int32_t channels, joint_rows;
} ShareArgs;

SHARED_INLINE void share_channel(const ShareArgs *args, int32_t channel) {
    int32_t own = args->step->samples;
    float share = own ? (float)own / (float)joint_samples(args->step, args->joint_rows) : 0;
    args->first[channel] = share * args->joint[channel];
    args->second[channel] = share * args->joint[args->channels + channel];
}

#ifndef __CUDACC_RTC__
#include "cu/launch.h"

/* Only the counts, the precision and whether there are checksums are compiled in. A launch may later be given other
 * arrays and sizes, with the grid that the functions below give. Each is one launch, except that the CPU reference of
 * the one-shot all-reduce is three with the same arguments. */
void sum_launch(LaunchList *list, const SumArgs *args);
void part_checksum_launch(LaunchList *list, const PartChecksumArgs *args);
void barrier_launch(LaunchList *list, const Peers *peers);
void one_shot_launch(LaunchList *list, const OneShotArgs *args);

void share_launch(LaunchList *list, const ShareArgs *args);

/* For the sum and the checksum. */
uint32_t collective_blocks(Target target, uint32_t words);
static inline uint32_t one_shot_blocks(uint32_t words) {
    return (uint32_t)divide_up(words, COLLECTIVE_THREADS * WORDS_PER_LOAD);
}

/* The rest lets the simulator play these kernels, which unlike all others wait and cross links. */

/* NULL unless the launch is a barrier. */
const Peers *barrier_peers(void (*reference)(const void *), const void *args);

/* A kernel reads or writes this memory, which may be another GPU's. */
typedef struct {
    const void *memory;
    size_t bytes;
    bool writes;
} KernelAccess;

enum { MAX_ACCESSES = 2 * MAX_PEERS };

/* Returns their number: 0 for a launch of another family. */
int collective_accesses(void (*reference)(const void *), const void *args, KernelAccess *accesses);

/* If set, the references hand it what they have just read or written for access `index`, and it may damage that. */
extern _Thread_local void (*access_hook)(int index, void *arrived, size_t bytes);
#endif
