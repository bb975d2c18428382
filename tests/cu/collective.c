/* The collectives' kernels one rank at a time. tests/comm runs them against each other. */
#include "cu/collective.h"

#include "base/heap.h"
#include "cu/bf16.h"
#include "tests/shim/families.h"
#include "tests/shim/shim.h"

/* Ragged and whole, from less than one load to several rounds of a block. */
static const struct {
    uint32_t words;
    int sources, targets, checked;
} SUMS[] = {{2051, 3, 3, 3},  {1, 2, 1, 1},     {3, 1, 1, 0},     {4, 8, 8, 0},
            {70001, 2, 1, 0}, {70003, 1, 7, 0}, {5003, 16, 1, 16}};

static void lay_out_sum(Trial *trial, int index) {
    SumArgs args = {.words = SUMS[index].words,
                    .source_count = SUMS[index].sources,
                    .target_count = SUMS[index].targets,
                    .checked_count = SUMS[index].checked,
                    .precision = trial->precision};
    trial_name(trial, "%d sources of %u words into %d", args.source_count, args.words, args.target_count);
    int64_t items = (int64_t)args.words * 4 / precision_bytes(args.precision);
    for (int i = 0; i < args.source_count; i++) {
        args.sources[i] = trial_input(trial, "source", (Shape){1, 1, (int32_t)items, 1}, 1);
        if (i == 0) args.targets[0] = trial_writable(trial, 0);
    }
    for (int i = 1; i < args.target_count; i++)
        args.targets[i] = trial_output(trial, "target", trial_type(trial), items, 0);
    trial_bytes(trial, "checksum", sizeof(uint64_t), 200);
    args.checksum = trial_writable(trial, 0);
    sum_launch(trial_launches(trial), &args);
}

static float half_of(uint32_t word, int half) { return bf16_to_float((uint16_t)(word >> 16 * half)); }

/* The inputs are multiples of 1/8, so their sums are exact. */
static void naive_sum(const void *argument) {
    const SumArgs *args = argument;
    for (uint32_t i = 0; i < args->words; i++) {
        float low = 0, high = 0;
        for (int source = 0; source < args->source_count; source++) {
            uint32_t word = args->sources[source][i];
            if (source >= args->source_count - args->checked_count) *args->checksum += word_checksum(word);
            low += half_of(word, 0);
            high += half_of(word, 1);
        }
        for (int target = 0; target < args->target_count; target++)
            args->targets[target][i] = (uint32_t)bf16_from_float(high) << 16 | bf16_from_float(low);
    }
}

static void lay_out_part_checksum(Trial *trial, int index) {
    static const PartChecksumArgs cases[] = {{.bounds = {0, 1000, 1000, 2051}, .part_count = 3},
                                             {.bounds = {0, 70002}, .part_count = 1}};
    PartChecksumArgs args = cases[index];
    trial_name(trial, "%d parts", args.part_count);
    args.data = trial_bytes(trial, "data", 4 * (int64_t)args.bounds[args.part_count], 255);
    trial_bytes(trial, "checksums", args.part_count * (int64_t)sizeof(uint64_t), 200);
    args.checksums = trial_writable(trial, 0);
    part_checksum_launch(trial_launches(trial), &args);
}

static void naive_part_checksum(const void *argument) {
    const PartChecksumArgs *args = argument;
    for (int part = 0; part < args->part_count; part++)
        for (uint32_t i = args->bounds[part]; i < args->bounds[part + 1]; i++)
            args->checksums[part] += word_checksum(args->data[i]);
}

static const Family peer_sum_family = {"peer_sum", COUNT_OF(SUMS), lay_out_sum, naive_sum};
static const Family part_checksum_family = {"part_checksum", 2, lay_out_part_checksum, naive_part_checksum};

FAMILY_TESTS(peer_sum)
FAMILY_TESTS(part_checksum)
SHIM_PORTABLE(peer_sum)
SHIM_PORTABLE(part_checksum)

enum { RANKS = 3, WORDS = 1027, ROUND = 6 };

typedef struct {
    _Alignas(16) float data[WORDS + 1];
    uint32_t rounds[FLAG_ROWS];
    uint64_t sent[RANKS], received;
} OneShotRank;

static float term(int rank, int i) { return 1.0F / (float)(1 + (i * 7 + rank * 131) % 997); }

/* Its peers' flags are not set yet, so a rank comes back only because the watch is aborted. */
static OneShotRank run_one_shot(Mailbox *mailboxes, int rank, FlagWatch *watch) {
    OneShotRank own = {.rounds = {ROUND, ROUND, ROUND}};
    for (int i = 0; i <= WORDS; i++) own.data[i] = term(rank, i);
    OneShotArgs args = {.peers = {{mailboxes, mailboxes + 1, mailboxes + 2}, own.rounds, watch, rank, RANKS},
                        .data = (uint32_t *)own.data,
                        .sent = own.sent,
                        .received = &own.received,
                        .words = WORDS};
    LaunchList list = {.target = {TIER_PORTABLE, .sm_count = 2}};
    one_shot_launch(&list, &args);
    shim_run(&list);
    launch_list_free(&list);
    return own;
}

TEST(one_shot_kernel_sums_in_rank_order_and_names_whom_it_waits_for) {
    shim_require();
    Mailbox *mailboxes = NEW(Mailbox, RANKS);
    FlagWatch watch = {.abort = 1};
    uint64_t sent_to_last = 0;
    for (int rank = 0; rank < RANKS - 1; rank++) sent_to_last += run_one_shot(mailboxes, rank, &watch).sent[RANKS - 1];
    CHECK(watch.stalls[0][1] && watch.stalls[0][2] && watch.stalls[1][2] && !watch.stalls[1][0]);

    OneShotRank last = run_one_shot(mailboxes, RANKS - 1, &watch);
    CHECK(!watch.stalls[2][0] && !watch.stalls[2][1]);
    for (int i = 0; i < WORDS; i++) CHECK(last.data[i] == term(0, i) + term(1, i) + term(2, i));
    CHECK(last.data[WORDS] == term(RANKS - 1, WORDS));
    CHECK(last.received != 0 && last.received == sent_to_last + last.sent[RANKS - 1]);
    CHECK(last.rounds[2] == ROUND + 1 && last.rounds[3] == 0 && mailboxes[0].flags[2][RANKS - 1] == ROUND + 1);
    free(mailboxes);
}
