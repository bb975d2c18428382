/* No exchange: one worker, or independent jobs. What is left is the update, in as few launches as possible. */
#include "comm/scheme.h"

static bool is_stored(const Bucket *bucket) { return bucket->inputs == 0; }

static bool continues_a_run(const ExchangeLayout *layout, int64_t first) {
    for (const Bucket *other = layout->buckets; other < layout->buckets + layout->bucket_count; other++)
        if (is_stored(other) && other->count > 0 && other->first + other->count == first) return true;
    return false;
}

static int64_t end_of_run(const ExchangeLayout *layout, int64_t first) {
    for (const Bucket *other = layout->buckets; other < layout->buckets + layout->bucket_count; other++)
        if (is_stored(other) && other->count > 0 && other->first == first)
            return end_of_run(layout, first + other->count);
    return first;
}

/* Stored buckets that lie side by side share one update, which the first of them plans. */
static void plan(Task *task, const Planner *planner) {
    const ExchangeLayout *layout = planner->layout;
    int64_t first = task->bucket.first;
    if (!is_stored(&task->bucket)) task->at_submit = plan_outer_update(task, planner, task->factors, layout->batch);
    else if (task->bucket.count > 0 && !continues_a_run(layout, first))
        task->at_finish = plan_update(task, planner, 0, end_of_run(layout, first) - first, task->update.step);
}

const Scheme local_scheme = {.name = "none", .plan = plan};
