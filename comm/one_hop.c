/* One kernel on the chief reads every worker's buffer through peer mappings, and writes the sum back into each:
 *
 *     the others    record ready                          wait done
 *     the chief           wait ready (each), sum_all, record done
 *
 * Events alone order it. No kernel spins on a flag, so none can hang a GPU or hold an SM while a worker is late.
 * Without mappings, the same sum is made by copying to the chief and back. */
#include "comm/one_hop.h"

#include "base/heap.h"
#include "comm/group.h"
#include "comm/star.h"
#include "cu/reduce.h"
#include "runtime/stream.h"

typedef struct {
    float *floats;
    CUevent event; /* ready; the chief's is done */
    Baton baton;   /* the chief's from the worker's arrival until done is recorded */
} Attendee;

struct Meeting {
    const DeviceSet *devices;
    Attendee attendees[MAX_SUMMED_ARRAYS];
    Program *kernel;
};

static void attend(Member *me, Meeting *meeting, Buffer floats) {
    Attendee *attendee = &meeting->attendees[me->rank];
    attendee->floats = (float *)floats.data;
    CU(cuEventRecord(attendee->event, me->stream));
    baton_pass(&attendee->baton, CHIEF);
    baton_await(&attendee->baton, me->rank);
    CU(cuStreamWaitEvent(me->stream, meeting->attendees[CHIEF].event, 0));
}

static void preside(Member *me, Meeting *meeting, Buffer floats) {
    int workers = me->group->size;
    SumAllArgs sum = {.arrays[CHIEF] = (float *)floats.data, .array_count = workers, .count = (uint32_t)floats.count};
    for (int rank = CHIEF + 1; rank < workers; rank++) {
        Attendee *attendee = &meeting->attendees[rank];
        baton_await(&attendee->baton, CHIEF);
        CU(cuStreamWaitEvent(me->stream, attendee->event, 0));
        sum.arrays[rank] = attendee->floats;
    }
    program_run_with(meeting->kernel, 0, &sum, me->stream);
    CU(cuEventRecord(meeting->attendees[CHIEF].event, me->stream));
    for (int rank = CHIEF + 1; rank < workers; rank++) baton_pass(&meeting->attendees[rank].baton, rank);
}

void one_hop_all_reduce(Member *me, Buffer floats) {
    Meeting *meeting = me->group->meeting;
    if (!meeting) {
        star_reduce(me, floats);
        star_broadcast(me, floats);
    } else if (me->rank == CHIEF) preside(me, meeting, floats);
    else attend(me, meeting, floats);
}

Meeting *meeting_create(const DeviceSet *devices, size_t largest_bytes, Error *error) {
    const Device *chief = &devices->items[CHIEF];
    LaunchList list = {.target = chief->target};
    sum_all_launch(&list, &(SumAllArgs){.array_count = devices->count, .count = largest_bytes / sizeof(float)});
    device_enter(chief);
    Program *kernel = program_load(chief, &list, error);
    launch_list_free(&list);
    if (!kernel) return NULL;

    Meeting *meeting = NEW(Meeting, 1);
    meeting->devices = devices;
    meeting->kernel = kernel;
    for (int rank = 0; rank < devices->count; rank++) {
        device_enter(&devices->items[rank]);
        meeting->attendees[rank].event = event_create();
        baton_init(&meeting->attendees[rank].baton, rank);
    }
    return meeting;
}

void meeting_free(Meeting *meeting) {
    if (!meeting) return;
    for (int rank = 0; rank < meeting->devices->count; rank++) {
        device_enter(&meeting->devices->items[rank]);
        CU(cuEventDestroy(meeting->attendees[rank].event));
        baton_destroy(&meeting->attendees[rank].baton);
    }
    device_enter(&meeting->devices->items[CHIEF]);
    program_free(meeting->kernel);
    free(meeting);
}
