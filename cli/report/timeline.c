#include "cli/report/timeline.h"

#include "base/file.h"
#include "base/heap.h"
#include "base/json.h"
#include "cli/report/banner.h"

#include <math.h>

/* Viewers keep process and thread 0 for the system. */
static void open_event(JsonWriter *json, const char *phase, const char *name, const Trace *trace, int track) {
    json_open_object(json, NULL);
    json_string(json, "ph", phase);
    json_string(json, "name", name);
    json_integer(json, "pid", trace->tracks[track].device + 1);
    json_integer(json, "tid", MAX_DEVICES + 1 + track);
}

static void write_name(JsonWriter *json, const char *kind, const char *name, const Trace *trace, int track) {
    open_event(json, "M", kind, trace, track);
    json_open_object(json, "args");
    json_string(json, "name", name);
    json_close(json);
    json_close(json);
}

static void write_track(JsonWriter *json, const Trace *trace, int track, const DeviceSet *devices) {
    const Device *device = &devices->items[trace->tracks[track].device];
    char *worker =
        heap_format("worker %d on GPU %d, %s%s", device->index, device->card, device->name, banner_label(devices));
    write_name(json, "process_name", worker, trace, track);
    write_name(json, "thread_name", trace->tracks[track].name, trace, track);
    free(worker);
}

/* In nanoseconds. Viewers drop a slice that overlaps the one before it, as rounding could make it do. */
static void write_slice(JsonWriter *json, const Trace *trace, const Slice *slice, int64_t *track_end) {
    int64_t start = larger(llround(1e9 * slice->start), *track_end);
    *track_end = larger(llround(1e9 * (slice->start + slice->seconds)), start) + 1;
    open_event(json, "X", slice->name, trace, slice->track);
    json_number(json, "ts", (double)start / 1e3);
    json_number(json, "dur", (double)(*track_end - 1 - start) / 1e3);
    if (slice->bytes) {
        json_open_object(json, "args");
        json_integer(json, "bytes", (int64_t)slice->bytes);
        json_close(json);
    }
    json_close(json);
}

bool timeline_write(const Trace *trace, const DeviceSet *devices, const char *path, Error *error) {
    FileWriter file;
    if (!file_begin(path, &file, error)) return false;
    JsonWriter json = {.file = file.stream};
    json_open_object(&json, NULL);
    json_open_array(&json, "traceEvents");
    int64_t *ends = NEW(int64_t, trace->track_count);
    for (const Slice *slice = trace->slices; slice < trace->slices + trace->slice_count; slice++) {
        if (!ends[slice->track]) write_track(&json, trace, slice->track, devices);
        write_slice(&json, trace, slice, &ends[slice->track]);
    }
    free(ends);
    json_close(&json);
    json_close(&json);
    if (trace->cut_short) warning("%s holds only the first %d launches and copies", path, MAX_SLICES);
    return file_commit(&file, error);
}
