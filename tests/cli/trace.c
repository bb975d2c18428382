#include "base/file.h"
#include "tests/cli/binary.h"

#include <stdlib.h>

enum { MOST_TRACKS = 128 };

static Json read_trace(void) {
    Error error;
    size_t size;
    Json trace;
    char *text = file_read("trace.json", 1 << 26, &size, &error);
    CHECK_OK(text && json_parse(text, size, &trace, &error), error);
    free(text);
    return trace;
}

static bool is_named(const Json *event, const char *name) { return strcmp(member_text(event, "name"), name) == 0; }

static int count_tracks(const Json *events, const char *name) {
    int count = 0;
    for (const Json *event = events->items; event < events->items + events->count; event++)
        count += is_named(event, "thread_name") && is_named(json_member(event, "args"), name);
    return count;
}

/* Returns where the last one ends, in microseconds. */
static double check_slices_follow_each_other(const Json *events) {
    double ends[MOST_TRACKS] = {0}, last = 0;
    for (const Json *event = events->items; event < events->items + events->count; event++) {
        if (!json_member(event, "ts")) continue;
        double *end = &ends[(int)member_number(event, "tid")];
        CHECK(member_number(event, "ts") >= *end);
        *end = member_number(event, "ts") + member_number(event, "dur");
        last = fmax(last, *end);
    }
    return last;
}

TEST(a_trace_has_a_track_for_each_stream_and_true_times) {
    write_text("machine", "socket\n gpu 0.01GB/s name=\"<b>\n gpu 0.01GB/s\n");
    const char *line = "train --machine machine --model softmax --data synthetic --batch-size 2 --steps 3 --no-eval "
                       "--sync ring --transport peer --stream";
    const Json *plain = ringtrain_json("%s", line), *traced = ringtrain_json("%s --trace trace.json", line);
    CHECK_CONTAINS(final_checksum(traced), final_checksum(plain));
    Json trace = read_trace();
    const Json *events = member_array(&trace, "traceEvents");
    CHECK_CONTAINS(member_text(json_member(&events->items[0], "args"), "name"), "(simulated)");
    for (const char **name = (const char *[]){"compute", "exchange", "send", "input", NULL}; *name; name++)
        CHECK_EQUAL(count_tracks(events, *name), 2);
    double seconds = member_number(plain, "seconds");
    CHECK_NEAR(check_slices_follow_each_other(events) / 1e6, seconds, 0.01 * seconds);

    double bytes = 0, microseconds = 0;
    for (const Json *event = events->items; event < events->items + events->count; event++) {
        if (!is_named(event, "peer copy")) continue;
        bytes += member_number(json_member(event, "args"), "bytes");
        microseconds += member_number(event, "dur");
    }
    CHECK_NEAR(bytes, 3 * 2 * 4 * 785 * 1000,
               0.001 * bytes); /* each step, each worker sends all its gradients' worth */
    CHECK_NEAR(bytes / microseconds, 10, 0.2);
    json_free(&trace);
    ringtrain_refuses("--trace: ", "%s --trace missing/trace.json", line);
}

TEST(traces_a_gpu) {
    skip_without_gpu();
    ringtrain_ok("train --devices 0,0 --steps 20 --no-eval --sync ring --trace trace.json");
    Json trace = read_trace();
    CHECK_EQUAL(count_tracks(member_array(&trace, "traceEvents"), "send"), 2);
    CHECK(check_slices_follow_each_other(member_array(&trace, "traceEvents")) > 0);
    json_free(&trace);
}
