/* Which scheme a bucket gets. Under SYNC_AUTO: whichever sends least, unless it is so small that steps cost more than
 * bytes. All of them are exact, and differ only in the order of their sums. */
#include "comm/choose.h"

#include "comm/bulletin.h"
#include "comm/hosts.h"
#include "comm/one_hop.h"
#include "comm/scheme.h"

enum {
    ONE_HOP_BYTES = 512 << 10, /* about what a PCIe link carries in the time of two of the ring's steps */
    WIDE_WEIGHTS = 1 << 18,    /* below this, a launch of its own costs more than storing the gradient */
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
    return bucket->count * (int64_t)sizeof(float) <= ONE_HOP_BYTES ? &one_hop_scheme : &sharded_scheme;
}

Traffic auto_traffic(const DeviceSet *devices, size_t bytes) {
    if (devices_span_hosts(devices)) return (Traffic){.hosts_ring_bytes = bytes};
    return (Traffic){
        .ring_bytes = bytes, .one_hop_bytes = (size_t)smaller((int64_t)bytes, ONE_HOP_BYTES), .gathers = true};
}

void auto_all_reduce(Member *me, Buffer floats) {
    if (me->group->hosts) hosts_all_reduce(me, floats);
    else if (buffer_bytes(floats) <= ONE_HOP_BYTES) one_hop_all_reduce(me, floats);
    else bulletin_all_reduce(me, floats);
}
