/* A few steps of pretended training against one plain update on the host. The forward pass copies the weights that it
 * sees into a log, and the backward pass copies prepared gradients into place, so that every ordering shows.
 * Gradients are whole numbers and the rates powers of two, so SGD is exact and the comparison can be bit for bit. */
#include "comm/exchange.h"

#include "base/counting.h"
#include "base/heap.h"
#include "cu/bf16.h"
#include "cu/step.h"
#include "cu/update.h"
#include "runtime/program.h"
#include "runtime/stream.h"
#include "tests/comm/crew.h"
#include "tests/test.h"

enum { STEPS = 3, BATCH = 3, INPUTS = 24, OUTPUTS = 16, BUCKETS = 5, MOST_WORKERS = 10 };
enum { SMALL = 8, BIASES = 72, LARGE = 131080 }; /* the last is just too large for one hop */
enum { STORED = SMALL + BIASES + 2 * LARGE, PARAMETERS = STORED + INPUTS * OUTPUTS };
enum { FACTOR_VALUES = BATCH * (INPUTS + OUTPUTS), FACTORED = 1 };

static const Bucket buckets[BUCKETS] = {
    {.first = SMALL + BIASES + LARGE, .count = LARGE},
    {.first = STORED, .count = INPUTS * OUTPUTS, .inputs = INPUTS, .outputs = OUTPUTS},
    {.first = SMALL + BIASES, .count = LARGE, .read_as_fp32 = true},
    {.first = BIASES, .count = SMALL},
    {.first = 0, .count = BIASES, .read_as_fp32 = true},
};

typedef struct {
    ExchangeOptions options;
    Precision precision;
    bool adamw;
} Case;

typedef struct {
    float weights[PARAMETERS], velocity[PARAMETERS], variance[PARAMETERS];
    uint16_t rounded[PARAMETERS];
    float seen[STEPS][PARAMETERS]; /* each bucket's place starts with what the forward pass read */
} State;

/* A worker's device memory. */
typedef struct {
    State state;
    _Alignas(16) float gradient[STORED];
    _Alignas(128) float factors[FACTOR_VALUES]; /* x, then dy, in the compute precision */
    _Alignas(16) float prepared_factors[STEPS][FACTOR_VALUES];
    StepState step;
} Memory;

typedef struct {
    Case test;
    Exchange *exchange;
    Memory *memories[MOST_WORKERS];
    float *gradients[MOST_WORKERS];
    Replica replicas[MOST_WORKERS];
    Factors factors[MOST_WORKERS][BUCKETS];
    Program *set_step[MOST_WORKERS];
} Training;

/* Worker r's gradient in step s is this, from element VECTOR * (STEPS * r + s) on. */
static float gradients[STORED + VECTOR * STEPS * MOST_WORKERS];
static int gradient_start(int rank, int step) { return VECTOR * (STEPS * rank + step); }
static float factor(int rank, int step, int index) { return crew_whole_number(1 + STEPS * rank + step, index, 7); }

static StepState step_state(int step) {
    return (StepState){.step = step, .learning_rate = 1.0F / (float)(4 << step), .bias_correction = {0.5F, 0.25F}};
}

static Update update_of(const Case *test, State *state, const StepState *step) {
    return (Update){.weights = state->weights,
                    .rounded = test->precision == PRECISION_BF16 ? state->rounded : NULL,
                    .velocity = state->velocity,
                    .variance = test->adamw ? state->variance : NULL,
                    .step = step,
                    .optimizer = {.adamw = test->adamw, .momentum = 0.5F, .beta1 = 0.5F, .beta2 = 0.75F, .epsilon = 1}};
}

static size_t weights_read(const Case *test, const State *state, const Bucket *bucket, const void **weights) {
    bool rounded = test->precision == PRECISION_BF16 && !bucket->read_as_fp32;
    *weights = rounded ? (const void *)&state->rounded[bucket->first] : (const void *)&state->weights[bucket->first];
    return (size_t)bucket->count * (rounded ? sizeof(uint16_t) : sizeof(float));
}

static const State *initial_state(void) {
    static State state;
    if (state.weights[0] != 0) return &state;
    for (int i = 0; i < COUNT_OF(gradients); i++) gradients[i] = crew_whole_number(0, (int64_t)i, 99);
    for (int i = 0; i < PARAMETERS; i++) state.rounded[i] = bf16_from_float(state.weights[i] = (float)(i % 251 + 2));
    return &state;
}

static void add_gradient(float *sum, int rank, int step) {
    for (int i = 0; i < STORED; i++) sum[i] += gradients[gradient_start(rank, step) + i];
    for (int row = 0; row < BATCH; row++)
        for (int i = 0; i < INPUTS * OUTPUTS; i++)
            sum[STORED + i] += factor(rank, step, row * INPUTS + i % INPUTS) *
                               factor(rank, step, BATCH * INPUTS + row * OUTPUTS + i / INPUTS);
}

/* What the gradients of the ranks from `first` to `end` - 1 lead to. */
static const State *expected_state(const Case *test, int first, int end) {
    static State state;
    static float sum[PARAMETERS];
    state = *initial_state();
    for (int step = 0; step < STEPS; step++) {
        for (const Bucket *bucket = buckets; bucket < buckets + BUCKETS; bucket++) {
            const void *weights = NULL;
            size_t bytes = weights_read(test, &state, bucket, &weights);
            memcpy(&state.seen[step][bucket->first], weights, bytes);
        }
        memset(sum, 0, sizeof sum);
        for (int rank = first; rank < end; rank++) add_gradient(sum, rank, step);
        StepState now = step_state(step);
        update_reference(&(UpdateArgs){.gradient = sum, .count = PARAMETERS, .update = update_of(test, &state, &now)});
    }
    return &state;
}

static void prepare_worker(Training *training, const Device *device) {
    static Memory host;
    int rank = device->index;
    bool bf16 = training->test.precision == PRECISION_BF16;
    host.state = *initial_state();
    for (int step = 0; step < STEPS; step++)
        for (int i = 0; i < FACTOR_VALUES; i++) {
            uint16_t half = bf16_from_float(factor(rank, step, i));
            if (bf16) memcpy((char *)host.prepared_factors[step] + i * sizeof half, &half, sizeof half);
            else host.prepared_factors[step][i] = factor(rank, step, i);
        }

    device_enter(device);
    Memory *memory = training->memories[rank] = crew_upload(&host, sizeof host);
    training->gradients[rank] = crew_upload(gradients, sizeof gradients);
    training->factors[rank][FACTORED] = (Factors){
        memory->factors, (char *)memory->factors + BATCH * INPUTS * precision_bytes(training->test.precision)};
    training->replicas[rank] = (Replica){.compute = stream_create(false),
                                         .gradient = memory->gradient,
                                         .update = update_of(&training->test, &memory->state, &memory->step),
                                         .factors = training->factors[rank]};
    Error error;
    LaunchList list = {.target = device->target};
    set_step_launch(&list, &(SetStepArgs){.to = &memory->step});
    training->set_step[rank] = program_load(device, &list, &error);
    CHECK_OK(training->set_step[rank], error);
    launch_list_free(&list);
}

static void copy(CUstream stream, void *to, const void *from, size_t bytes) {
    CU(cuMemcpyDtoDAsync(address_of(to), address_of(from), bytes, stream));
}

static void take_step(const Training *training, int rank, int step) {
    ExchangeWorker *worker = exchange_worker(training->exchange, rank);
    CUstream compute = training->replicas[rank].compute;
    Memory *memory = training->memories[rank];
    StepState now = step_state(step);
    program_run_with(training->set_step[rank], 0, &(SetStepArgs){&memory->step, now}, compute);
    exchange_begin(worker, &now);
    for (int i = BUCKETS - 1; i >= 0; i--) {
        const void *weights = NULL;
        size_t bytes = weights_read(&training->test, &memory->state, &buckets[i], &weights);
        exchange_await(worker, i);
        copy(compute, &memory->state.seen[step][buckets[i].first], weights, bytes);
    }
    for (int i = 0; i < BUCKETS; i++) {
        const float *prepared = training->gradients[rank] + gradient_start(rank, step);
        int64_t first = buckets[i].first;
        if (i == FACTORED) copy(compute, memory->factors, memory->prepared_factors[step], sizeof memory->factors);
        else copy(compute, memory->gradient + first, prepared + first, (size_t)buckets[i].count * sizeof(float));
        exchange_submit(worker, i);
        if (i == FACTORED) CU(cuMemsetD8Async(address_of(memory->factors), 0xff, sizeof memory->factors, compute));
    }
    exchange_finish(worker);
}

/* Only the chief keeps a stored gradient's velocity. What another has queued there must not land after the gather. */
static void spoil_unused_velocity(const Training *training, int rank) {
    if (training->test.options.sync != SYNC_CHIEF || rank == 0) return;
    float *velocity = training->memories[rank]->state.velocity;
    CU(cuMemsetD8Async(address_of(velocity), 0xff, STORED * sizeof *velocity, training->replicas[rank].compute));
}

static void train(const Device *device, void *shared) {
    const Training *training = shared;
    for (int step = 0; step < STEPS; step++) take_step(training, device->index, step);
    spoil_unused_velocity(training, device->index);
    exchange_gather_state(exchange_worker(training->exchange, device->index));
}

static void check_state(const Training *training, int rank, const State *want) {
    State *got = crew_download(training->replicas[rank].compute, training->memories[rank], sizeof(State));
    const char *scheme = exchange_description(training->exchange);
    crew_check_same(scheme, rank, got->seen, want->seen, sizeof want->seen);
    crew_check_same(scheme, rank, got, want, offsetof(State, seen));
    free(got);
}

static void check_case(const DeviceSet *devices, Case test, const char *description) {
    test.options.piece_bytes = 64 << 10;
    Training training = {.test = test};
    for (int rank = 0; rank < devices->count; rank++) prepare_worker(&training, &devices->items[rank]);
    Error error;
    ExchangeLayout layout = {test.options, buckets, BUCKETS, test.precision, BATCH};
    training.exchange = exchange_create(devices, &layout, training.replicas, &error);
    CHECK_OK(training.exchange, error);
    if (description) CHECK_CONTAINS(exchange_description(training.exchange), description);

    devices_run(devices, train, &training);
    const State *want = expected_state(&test, 0, devices->count);
    for (int rank = 0; rank < devices->count; rank++) {
        device_enter(&devices->items[rank]);
        check_state(&training, rank, test.options.sync == SYNC_NONE ? expected_state(&test, rank, rank + 1) : want);
    }
    exchange_free(training.exchange);
    for (int rank = 0; rank < devices->count; rank++) {
        device_enter(&devices->items[rank]);
        program_free(training.set_step[rank]);
        CU(cuStreamDestroy(training.replicas[rank].compute));
    }
}

/* The bits of `variant` choose the rest. */
static void check_simulated(Sync sync, int workers, int variant, const char *description) {
    Case test = {.options = {sync, variant & 1 ? TRANSPORT_HOST : TRANSPORT_PEER, .no_overlap = (variant & 12) == 12},
                 .precision = variant & 2 ? PRECISION_FP32 : PRECISION_BF16,
                 .adamw = variant & 4};
    check_case(crew_simulate(workers, 1 + 100 * variant + workers), test, description);
    crew_close();
}

static void check_sync(Sync sync, const char *description) {
    static const struct { int workers, variant; } trials[] = {{2, 0}, {2, 3}, {2, 5}, {3, 1}, {3, 6}, {3, 12}, {5, 17}};
    for (int i = 0; i < COUNT_OF(trials); i++) check_simulated(sync, trials[i].workers, trials[i].variant, description);
}

TEST(sync_ring) { check_sync(SYNC_RING, "ring"); }
TEST(sync_chief) { check_sync(SYNC_CHIEF, "chief"); }
TEST(sync_auto) { check_sync(SYNC_AUTO, "sharded update + gathered factors + one hop"); }

TEST(one_worker_and_independent_jobs_keep_their_gradients) {
    for (Sync sync = SYNC_AUTO; sync <= SYNC_NONE; sync++) check_simulated(sync, 1, 2 * (int)sync, "none");
    check_simulated(SYNC_NONE, 3, 0, "none");
}

SLOW_TEST(every_scheme_on_1_to_10_workers) {
    for (Sync sync = SYNC_AUTO; sync <= SYNC_CHIEF; sync++)
        for (int workers = 1; workers <= MOST_WORKERS; workers++)
            for (int variant = 0; variant < 16; variant++) check_simulated(sync, workers, variant, NULL);
}

static void check_on_gpu(const DeviceSet *devices, Sync sync, TransportChoice transport, Precision precision) {
    check_case(devices, (Case){.options = {.sync = sync, .transport = transport}, .precision = precision}, NULL);
    crew_close();
}

TEST(sync_auto_on_slices_of_a_gpu) { check_on_gpu(crew_open_slices(4), SYNC_AUTO, TRANSPORT_HOST, PRECISION_BF16); }

TEST(sync_ring_between_contexts_of_a_gpu) {
    check_on_gpu(crew_open_two_contexts(), SYNC_RING, TRANSPORT_PEER, PRECISION_FP32);
}

SLOW_TEST(every_scheme_on_a_gpu) {
    for (Sync sync = SYNC_AUTO; sync <= SYNC_NONE; sync++) {
        check_on_gpu(crew_open_slices(4), sync, TRANSPORT_PEER, PRECISION_FP32);
        check_on_gpu(crew_open_slices(8), sync, TRANSPORT_HOST, PRECISION_BF16);
        check_on_gpu(crew_open_two_contexts(), sync, TRANSPORT_PEER, PRECISION_BF16);
        check_on_gpu(crew_open_two_contexts(), sync, TRANSPORT_HOST, PRECISION_FP32);
    }
}

TEST(factors_are_taken_where_they_are_smaller_than_the_gradient) {
    ExchangeOptions automatic = {.sync = SYNC_AUTO}, ring = {.sync = SYNC_RING};
    CHECK(exchange_takes_factors(&automatic, 8, 64, 25088, 4096));
    CHECK(!exchange_takes_factors(&automatic, 8, 512, 4096, 4096));
    CHECK(!exchange_takes_factors(&ring, 8, 64, 25088, 4096));
    CHECK(exchange_takes_factors(&ring, 1, 4096, 4096, 4096));
    CHECK(!exchange_takes_factors(&automatic, 1, 128, 400, 120));
}
