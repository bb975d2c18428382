/* The checks, and what they share. To add one, define a Check, and list it here and in doctor.c. */
#pragma once

#include "measure/doctor/doctor.h"

extern const Check narrow_link_check, slow_link_check, shared_uplink_check, remote_numa_check; /* links.c */
extern const Check peer_corrupt_check, peer_hang_check, no_peer_access_check, peer_slower_check,
    iommu_check;                                                                    /* peers.c */
extern const Check throttling_check, slow_gpu_check;                                /* cards.c */
extern const Check input_bound_check, launch_bound_check, too_small_to_scale_check; /* workload.c */

enum { NO_GPU = -1 };

/* Makes the finding, blames `gpu` unless it is NO_GPU, and adds a sentence to the evidence. */
void found(Finding *finding, int gpu, const char *format, ...) PRINTF_LIKE(3);

/* Gives a reason why the check cannot tell, unless it has found something or has given one. */
void unknown(Finding *finding, const char *format, ...) PRINTF_LIKE(2);

/* For checks that need training, or the links' rates: true, and the finding unknown, if there are none to go by. */
bool untimed(const Checkup *checkup, Finding *finding);
bool untrained(const Checkup *checkup, Finding *finding);

/* The finding's `with` and `without`, for changing. Each starts as the described machine. */
Machine *machine_with(const Checkup *checkup, Finding *finding);
Machine *machine_without(const Checkup *checkup, Finding *finding);

static inline int gpu_of(const Checkup *checkup, int device) { return checkup->devices.items[device].card; }

static inline bool is_foreign(const Checkup *checkup) { return checkup->request->foreign.gradient_bytes > 0; }

/* Whether going through the host is faster, by more than noise. */
static inline bool mapping_is_slow(const Pair *pair) {
    return pair->one_way[WAY_HOST].measured > 1.3 * pair->one_way[WAY_PEER].measured;
}

double fastest_pass_ms(const Checkup *checkup);

/* Of the GPU's first device. The first is to the memory that it uses; any others follow it. */
const HostLink *host_link_of(const Checkup *checkup, int gpu);

/* The pair that an edge of the ring joins; NULL within one card. */
const Pair *ring_pair(const Checkup *checkup, const RingEdge *edge);

/* Whether the ring's edges to and from the GPU are NVLinks, so that its gradients avoid PCIe. */
bool rides_nvlink(const Checkup *checkup, int gpu);

/* A bad pair is the fault of an end all of whose pairs are bad, and otherwise of both ends. */
typedef enum { PAIR_UNTRIED, PAIR_GOOD, PAIR_BAD } PairState;
typedef PairState PairJudge(const Checkup *checkup, int from, int to);
void blame_pair(const Checkup *checkup, Finding *finding, int from, int to, PairJudge *judge);

/* In pricing.c. Gives the findings about hardware their costs, and lists the cures. */
void price_hardware(Diagnosis *diagnosis);

/* In checkup.c. Leaves the devices closed, unless a copy is stuck on them. */
bool checkup_run(DeviceSet *devices, Checkup *checkup, Error *error);
