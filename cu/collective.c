#include "cu/collective.h"

#include "cu/bf16.h"

enum { WORD_BYTES = sizeof(uint32_t), BLOCK_WORDS = COLLECTIVE_THREADS * WORDS_PER_LOAD };

_Thread_local void (*access_hook)(int index, void *arrived, size_t bytes);

static void transfer(int index, uint32_t *to, const uint32_t *from, uint32_t words) {
    memcpy(to, from, (size_t)words * WORD_BYTES);
    if (access_hook) access_hook(index, to, (size_t)words * WORD_BYTES);
}

static uint64_t checksum_of(const uint32_t *data, uint32_t words) {
    uint64_t checksum = 0;
    for (uint32_t i = 0; i < words; i++) checksum += word_checksum(data[i]);
    return checksum;
}

typedef union {
    uint32_t words[BLOCK_WORDS];
    float floats[BLOCK_WORDS];
    uint16_t halves[2 * BLOCK_WORDS];
} Block;

static void add_block(Block *restrict sum, const Block *restrict term, Precision precision) {
    if (precision == PRECISION_FP32)
        for (int i = 0; i < BLOCK_WORDS; i++) sum->floats[i] += term->floats[i];
    else
        for (int i = 0; i < 2 * BLOCK_WORDS; i++)
            sum->halves[i] = bf16_from_float(bf16_to_float(sum->halves[i]) + bf16_to_float(term->halves[i]));
}

static void sum_reference(const void *argument) {
    const SumArgs *args = argument;
    Block sum = {0}, term = {0};
    for (uint32_t first = 0; first < args->words; first += BLOCK_WORDS) {
        uint32_t words = (uint32_t)smaller(BLOCK_WORDS, args->words - first);
        for (int i = 0; i < args->source_count; i++) {
            Block *read = i == 0 ? &sum : &term;
            transfer(i, read->words, args->sources[i] + first, words);
            if (i >= args->source_count - args->checked_count) *args->checksum += checksum_of(read->words, words);
            if (i > 0) add_block(&sum, &term, args->precision);
        }
        for (int i = 0; i < args->target_count; i++)
            transfer(args->source_count + i, args->targets[i] + first, sum.words, words);
    }
}

static void part_checksum_reference(const void *argument) {
    const PartChecksumArgs *args = argument;
    for (int i = 0; i < args->part_count; i++)
        args->checksums[i] += checksum_of(args->data + args->bounds[i], args->bounds[i + 1] - args->bounds[i]);
}

/* A reference cannot wait, so the simulator does the barrier's work itself. */
static void barrier_reference(const void *peers) { (void)peers; }

static uint32_t *inbox_of(const Peers *peers, int receiver, int sender, uint32_t block) {
    return &peers->mailboxes[receiver]->inbox[sender][(peers->rounds[block] + 1) % 2][block * BLOCK_WORDS];
}

static uint32_t words_of_block(const OneShotArgs *args, uint32_t block) {
    return (uint32_t)smaller(BLOCK_WORDS, args->words - block * BLOCK_WORDS);
}

static void one_shot_send_reference(const void *argument) {
    const OneShotArgs *args = argument;
    const Peers *peers = &args->peers;
    for (int peer = 0; peer < peers->ranks; peer++) {
        for (uint32_t block = 0; block < one_shot_blocks(args->words); block++)
            transfer(peer, inbox_of(peers, peer, peers->rank, block), args->data + block * BLOCK_WORDS,
                     words_of_block(args, block));
        if (args->sent) args->sent[peer] += checksum_of(args->data, args->words);
    }
}

static void one_shot_sum_reference(const void *argument) {
    const OneShotArgs *args = argument;
    const Peers *peers = &args->peers;
    for (uint32_t block = 0; block < one_shot_blocks(args->words); block++) {
        SumArgs sum = {.targets = {args->data + block * BLOCK_WORDS},
                       .checksum = args->received,
                       .words = words_of_block(args, block),
                       .source_count = peers->ranks,
                       .target_count = 1,
                       .checked_count = args->received ? peers->ranks : 0,
                       .precision = args->precision};
        for (int peer = 0; peer < peers->ranks; peer++) sum.sources[peer] = inbox_of(peers, peers->rank, peer, block);
        sum_reference(&sum);
        peers->rounds[block]++;
    }
}

const Peers *barrier_peers(void (*reference)(const void *), const void *args) {
    return reference == barrier_reference ? args : NULL;
}

int collective_accesses(void (*reference)(const void *), const void *args, KernelAccess *accesses) {
    int count = 0;
    if (reference == sum_reference) {
        const SumArgs *sum = args;
        size_t bytes = (size_t)sum->words * WORD_BYTES;
        for (int i = 0; i < sum->source_count; i++) accesses[count++] = (KernelAccess){sum->sources[i], bytes, false};
        for (int i = 0; i < sum->target_count; i++) accesses[count++] = (KernelAccess){sum->targets[i], bytes, true};
    } else if (reference == part_checksum_reference) {
        const PartChecksumArgs *parts = args;
        accesses[count++] = (KernelAccess){parts->data, (size_t)parts->bounds[parts->part_count] * WORD_BYTES, false};
    } else if (reference == one_shot_send_reference || reference == one_shot_sum_reference) {
        const OneShotArgs *one_shot = args;
        bool sends = reference == one_shot_send_reference;
        for (int peer = 0; peer < one_shot->peers.ranks; peer++)
            accesses[count++] = (KernelAccess){one_shot->peers.mailboxes[sends ? peer : one_shot->peers.rank],
                                               (size_t)one_shot->words * WORD_BYTES, sends};
    }
    return count;
}

/* A convolution leaves room for one block on each SM. A card with few SMs needs more than that to keep enough loads in
 * flight, and runs them side by side where it has the room. */
uint32_t collective_blocks(Target target, uint32_t words) {
    enum { ENOUGH_BLOCKS = 256, MOST_BLOCKS_PER_SM = 16 };
    int64_t per_sm = larger(1, smaller(ENOUGH_BLOCKS / target.sm_count, MOST_BLOCKS_PER_SM));
    return (uint32_t)larger(1, smaller(per_sm * target.sm_count, divide_up(words, BLOCK_WORDS)));
}

/* The kernels share one source, so each is compiled with the constants of a sum. */
static Launch *plan_kernel(LaunchList *list, const char *entry, const void *args, size_t args_bytes, SumArgs shape) {
    Launch *launch = launch_kernel(list, "cu/collective.cu", entry, args, args_bytes);
    DEFINES(launch, {"SOURCES", shape.source_count}, {"TARGETS", shape.target_count}, {"CHECKED", shape.checked_count},
            {"BF16", shape.precision == PRECISION_BF16});
    launch->threads = COLLECTIVE_THREADS;
    return launch;
}

static const SumArgs PLAIN_COPY = {.source_count = 1, .target_count = 1};

void sum_launch(LaunchList *list, const SumArgs *args) {
    if (list->target.tier == TIER_CPU)
        launch_reference(list, "collective_sum", sum_reference, args, sizeof *args)->bytes =
            (double)(args->source_count + args->target_count) * args->words * WORD_BYTES;
    else
        plan_kernel(list, "collective_sum", args, sizeof *args, *args)->grid[0] =
            collective_blocks(list->target, args->words);
}

void part_checksum_launch(LaunchList *list, const PartChecksumArgs *args) {
    if (list->target.tier == TIER_CPU)
        launch_reference(list, "collective_checksum", part_checksum_reference, args, sizeof *args);
    else
        plan_kernel(list, "collective_checksum", args, sizeof *args, PLAIN_COPY)->grid[0] =
            collective_blocks(list->target, args->bounds[1]);
}

void barrier_launch(LaunchList *list, const Peers *peers) {
    enum { ONE_WARP = 32 };
    if (list->target.tier == TIER_CPU)
        launch_reference(list, "collective_barrier", barrier_reference, peers, sizeof *peers);
    else plan_kernel(list, "collective_barrier", peers, sizeof *peers, PLAIN_COPY)->threads = ONE_WARP;
}

void one_shot_launch(LaunchList *list, const OneShotArgs *args) {
    if (list->target.tier == TIER_CPU) {
        launch_reference(list, "one_shot_send", one_shot_send_reference, args, sizeof *args);
        barrier_launch(list, &args->peers);
        launch_reference(list, "one_shot_sum", one_shot_sum_reference, args, sizeof *args);
        return;
    }
    SumArgs shape = {.source_count = args->peers.ranks,
                     .target_count = 1,
                     .checked_count = args->sent ? args->peers.ranks : 0,
                     .precision = args->precision};
    plan_kernel(list, "collective_one_shot", args, sizeof *args, shape)->grid[0] = one_shot_blocks(args->words);
}

static void share_reference(const void *argument) {
    const ShareArgs *args = argument;
    for (int32_t channel = 0; channel < args->channels; channel++) share_channel(args, channel);
}

void share_launch(LaunchList *list, const ShareArgs *args) {
    if (list->target.tier == TIER_CPU)
        launch_reference(list, "collective_share", share_reference, args, sizeof *args)->bytes =
            4.0 * args->channels * sizeof(float);
    else
        plan_kernel(list, "collective_share", args, sizeof *args, PLAIN_COPY)->grid[0] =
            (uint32_t)divide_up(args->channels, COLLECTIVE_THREADS);
}
