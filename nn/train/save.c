/* From the devices to a file. A scheme may keep only a share of the state on each worker, so it is gathered first. */
#include "comm/ranks/roster.h"
#include "nn/train/state.h"
#include "nn/weights.h"

static void gather_on(const Device *device, void *shared) {
    worker_gather_state(&((Trainer *)shared)->workers[device->index]);
}

bool trainer_gather(Trainer *trainer) {
    devices_run(trainer->devices, gather_on, trainer);
    return !trainer->devices->items[0].remote;
}

bool trainer_draft(Trainer *trainer, bool checkpoint, Safetensors *draft, Error *error) {
    Snapshot snapshot = snapshot_create(&trainer->parameters, checkpoint);
    device_enter(&trainer->devices->items[0]);
    if (checkpoint) net_download(trainer->replicas.nets[0], &snapshot);
    else net_download_result(trainer->replicas.nets[0], &snapshot);

    /* The loss shows this only a step later, when a good checkpoint would already have been replaced. */
    bool finite = snapshot_is_finite(&snapshot);
    if (finite) {
        weights_draft(draft, &snapshot, trainer->position.step);
        weights_file_describe(draft, trainer->model, trainer->dataset, &trainer->schedule.recipe.normalization);
    }
    snapshot_free(&snapshot);
    return finite || fail_run(error, "the weights are no longer finite after step %lld; try a lower --lr",
                              (long long)trainer->position.step);
}

bool trainer_save(Trainer *trainer, Error *error) {
    if (!trainer_gather(trainer)) return true;
    Safetensors draft = {0};
    return trainer_draft(trainer, false, &draft, error) && weights_write(&draft, trainer->options.save, error);
}

void trainer_keep_best(Trainer *trainer) {
    trainer_gather(trainer);
    if (!trainer->best.model) trainer->best = snapshot_create(&trainer->parameters, false);
    device_enter(&trainer->devices->items[trainer->replicas.own.first]);
    net_download_result(replicas_first_net(&trainer->replicas), &trainer->best);
}

void trainer_restore_best(Trainer *trainer) {
    Snapshot *best = &trainer->best;
    roster_broadcast(trainer->devices, best->arrays[ARRAY_WEIGHTS], (size_t)trainer->parameters.values * sizeof(float));
    snapshot_start_average(best);
    if (trainer->options.precision == PRECISION_BF16) snapshot_round(best);
    for (int rank = trainer->replicas.own.first; rank < trainer->replicas.own.end; rank++) {
        device_enter(&trainer->devices->items[rank]);
        net_upload(trainer->replicas.nets[rank], best);
    }
}
