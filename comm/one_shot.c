/* The one-shot all-reduce is for small buffers, where the ring's 2 (N - 1) steps cost more than its bytes.
 * One kernel on the chief reads every rank's buffer through peer mappings, and writes the sum back into each:
 *
 *     the others    record ready                          wait done
 *     the chief           wait ready (each), sum_all, record done
 *
 * Events alone order it. No kernel spins on a flag, so none can hang a GPU or hold an SM while a rank is late.
 * Without mappings, the same sum is made by copying to the chief and back. */
#include "comm/communicator.h"

#include "base/heap.h"
#include "cu/reduce.h"
#include "runtime/stream.h"

typedef struct {
    float *floats;
    CUevent event;   /* ready; the chief's is done */
    Handoff handoff; /* the chief's from the rank's arrival until done is recorded */
} Input;

struct OneShot {
    const DeviceSet *devices;
    Input inputs[MAX_SUMMED_ARRAYS];
    Program *kernel;
};

static void offer_input(Rank *me, OneShot *one_shot, Buffer floats) {
    Input *input = &one_shot->inputs[me->index];
    input->floats = (float *)floats.data;
    CU(cuEventRecord(input->event, me->stream));
    handoff_pass(&input->handoff, CHIEF);
    handoff_await(&input->handoff, me->index);
    CU(cuStreamWaitEvent(me->stream, one_shot->inputs[CHIEF].event, 0));
}

static void sum_inputs(Rank *me, OneShot *one_shot, Buffer floats) {
    int ranks = me->group->size;
    SumAllArgs sum = {.arrays[CHIEF] = (float *)floats.data, .array_count = ranks, .count = (uint32_t)floats.count};
    for (int rank = CHIEF + 1; rank < ranks; rank++) {
        Input *input = &one_shot->inputs[rank];
        handoff_await(&input->handoff, CHIEF);
        CU(cuStreamWaitEvent(me->stream, input->event, 0));
        sum.arrays[rank] = input->floats;
    }
    program_run_with(one_shot->kernel, 0, &sum, me->stream);
    CU(cuEventRecord(one_shot->inputs[CHIEF].event, me->stream));
    for (int rank = CHIEF + 1; rank < ranks; rank++) handoff_pass(&one_shot->inputs[rank].handoff, rank);
}

void one_shot_all_reduce(Rank *me, OneShot *one_shot, Buffer floats) {
    if (!one_shot) {
        star_reduce(me, floats);
        star_broadcast(me, floats);
    } else if (me->index == CHIEF) sum_inputs(me, one_shot, floats);
    else offer_input(me, one_shot, floats);
}

OneShot *one_shot_create(const DeviceSet *devices, size_t largest_bytes, Error *error) {
    const Device *chief = &devices->items[CHIEF];
    LaunchList list = {.target = chief->target};
    sum_all_launch(&list, &(SumAllArgs){.array_count = devices->count, .count = largest_bytes / sizeof(float)});
    device_enter(chief);
    Program *kernel = program_load(chief, &list, error);
    launch_list_free(&list);
    if (!kernel) return NULL;

    OneShot *one_shot = NEW(OneShot, 1);
    one_shot->devices = devices;
    one_shot->kernel = kernel;
    for (int rank = 0; rank < devices->count; rank++) {
        device_enter(&devices->items[rank]);
        one_shot->inputs[rank].event = event_create();
        handoff_init(&one_shot->inputs[rank].handoff, rank);
    }
    return one_shot;
}

void one_shot_free(OneShot *one_shot) {
    if (!one_shot) return;
    for (int rank = 0; rank < one_shot->devices->count; rank++) {
        device_enter(&one_shot->devices->items[rank]);
        CU(cuEventDestroy(one_shot->inputs[rank].event));
        handoff_destroy(&one_shot->inputs[rank].handoff);
    }
    device_enter(&one_shot->devices->items[CHIEF]);
    program_free(one_shot->kernel);
    free(one_shot);
}
