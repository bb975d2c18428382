/* What a simulated machine says about itself: only as much as a real one would. A planted slow link, slow GPU or fault
 * has to be found by measuring. */
#include "runtime/sim/calls.h"
#include "runtime/sim/queue.h"
#include "runtime/telemetry.h"

static const double TOP_CLOCK_MHZ = 1500, WORKING_CELSIUS = 65, THROTTLED_CELSIUS = 90;
static const double SUSTAINED_SHARE = 0.7; /* of its peak rate, as in an H100's convolutions */

Machine *sim_describe(void) {
    Machine *machine = machine_copy(sim.machine);
    for (Part *part = machine->parts; part < machine->parts + machine->part_count; part++) {
        if (part->uplink.generation) part->uplink = pcie_link(part->uplink.generation, part->uplink.width);
        part->memory_rate = 0;
    }
    for (int i = 0; i < machine->gpu_count; i++) machine->gpus[i].behaviour = ORDINARY_BEHAVIOUR;
    return machine;
}

static bool is_busy(int card) {
    for (int i = 0; i < sim.active_count; i++)
        if (sim.active[i]->context->card == card && sim.active[i]->cursors[TIMED].next) return true;
    return false;
}

void sim_read_telemetry(CUdevice card, Telemetry *reading) {
    if (!sim.virtual_time) return;
    pthread_mutex_lock(&sim.lock);
    const Gpu *gpu = &sim.machine->gpus[card];
    Link link = sim.machine->parts[gpu->part].uplink;
    bool dozing = gpu->behaviour.idle_generation && !is_busy(card);
    reading->link_generation = dozing ? gpu->behaviour.idle_generation : link.generation;
    reading->link_width = link.width;

    double throttle = throttle_now(card);
    reading->peak_flops = gpu->behaviour.flops * gpu->behaviour.speed / SUSTAINED_SHARE;
    reading->top_clock_mhz = TOP_CLOCK_MHZ;
    reading->clock_mhz = TOP_CLOCK_MHZ * throttle;
    reading->celsius = throttle < 1 ? THROTTLED_CELSIUS : WORKING_CELSIUS;
    reading->throttle_known = true;
    reading->throttle = throttle < 1 ? THROTTLE_THERMAL : 0;
    pthread_mutex_unlock(&sim.lock);
}
