/* Which scheme a bucket gets. Under SYNC_AUTO: whichever sends least, unless it is so small that steps cost more than
 * bytes. All of them are exact, and differ only in the order of their sums. */
#include "comm/scheme.h"

enum {
    WIDE_WEIGHTS = 1 << 18, /* below this, a launch of its own costs more than storing the gradient */
};

bool exchange_is_local(const ExchangeOptions *options, int workers) {
    return workers == 1 || options->sync == SYNC_NONE;
}

/* Factors that are no larger than the weights halve the traffic at least, which pays for the repeated arithmetic. */
bool exchange_takes_factors(const ExchangeOptions *options, int workers, int32_t batch, int32_t inputs,
                            int32_t outputs) {
    int64_t weights = (int64_t)inputs * outputs, factors = (int64_t)workers * batch * ((int64_t)inputs + outputs);
    if (weights < WIDE_WEIGHTS) return false;
    return exchange_is_local(options, workers) || (options->sync == SYNC_AUTO && factors <= weights);
}

const Scheme *scheme_for(const ExchangeLayout *layout, const DeviceSet *devices, const Bucket *bucket) {
    if (exchange_is_local(&layout->options, devices->count)) return &local_scheme;
    if (bucket->inputs) return &factors_scheme;
    if (devices_span_hosts(devices))
        return layout->options.sync == SYNC_CHIEF ? &hosts_chief_scheme : &hosts_ring_scheme;
    if (layout->options.sync == SYNC_RING) return &ring_scheme;
    if (layout->options.sync == SYNC_CHIEF) return &chief_scheme;
    return all_reduce_for(devices->count, false, (size_t)bucket->count * sizeof(float)) == ALL_REDUCE_ONE_SHOT
               ? &one_hop_scheme
               : &sharded_scheme;
}
