#include "measure/doctor/check.h"

#include "base/heap.h"
#include "measure/forecast.h"

#include <math.h>

/* Findings of equal cost keep this order. The last needs the costs of all others. */
static const Check *const checks[] = {
    &peer_corrupt_check,   &peer_hang_check,     &narrow_link_check,  &slow_link_check,          &remote_numa_check,
    &no_peer_access_check, &shared_uplink_check, &peer_slower_check,  &throttling_check,         &slow_gpu_check,
    &iommu_check,          &input_bound_check,   &launch_bound_check, &too_small_to_scale_check,
};
_Static_assert(COUNT_OF(checks) == CHECKS, "CHECKS counts the table");

/* Of the fastest card, with all its slices. */
static double one_gpu_rate(const Checkup *checkup) {
    double slices = (double)checkup->devices.count / checkup->gpu_count;
    return 1e3 * slices * checkup->request->options.recipe.batch / fastest_pass_ms(checkup);
}

/* With each batch uploaded, as a large data set is. NaN if no forecast can be made. */
static double forecast_step_ms(const Checkup *checkup, const Machine *machine) {
    const DeviceSet *devices = &checkup->devices;
    Dataset streamed = *checkup->request->dataset;
    streamed.train.slots = NULL;

    double one_gpu = one_gpu_rate(checkup), alone, ms = NAN;
    ForecastRequest request = {.machine = machine ? machine : checkup->machine,
                               .devices = checkup->device_list,
                               .options = checkup->request->options,
                               .workers = &devices->count,
                               .worker_counts = 1,
                               .one_gpu = &one_gpu};
    Scaling forecast;
    Error error;
    if (forecast_run(checkup->request->model, &streamed, &request, &forecast, &alone, &error))
        ms = 1e3 * forecast.rows->batch * devices->count / forecast.rows->images_per_second.mean;
    free(forecast.rows);
    return ms;
}

static void price(const Checkup *checkup, Finding *finding) {
    if (!finding->with && !finding->without) return;
    finding->ms = NAN;
    if (checkup->trained)
        finding->ms = forecast_step_ms(checkup, finding->with) - forecast_step_ms(checkup, finding->without);
    if (finding->ms < 0) finding->ms = 0;
    free(finding->with);
    free(finding->without);
    finding->with = finding->without = NULL;
}

/* A cost that is unknown may be the greatest. */
static bool comes_before(const Finding *a, const Finding *b) {
    if (a->verdict != b->verdict) return a->verdict < b->verdict;
    return !isnan(b->ms) && (isnan(a->ms) || a->ms > b->ms);
}

static void insert(Finding *ranked, int count, const Finding *finding) {
    for (; count > 0 && comes_before(finding, &ranked[count - 1]); count--) ranked[count] = ranked[count - 1];
    ranked[count] = *finding;
}

Diagnosis *doctor_examine(DeviceSet *devices, const DoctorRequest *request, Error *error) {
    Diagnosis *diagnosis = NEW(Diagnosis, 1);
    Checkup *checkup = &diagnosis->checkup;
    checkup->request = request;
    if (!checkup_run(devices, checkup, error)) {
        diagnosis_free(diagnosis);
        return NULL;
    }
    for (int i = 0; i < CHECKS; i++) {
        Finding finding = {.check = checks[i], .verdict = VERDICT_CLEAR};
        checks[i]->look(checkup, &finding);
        price(checkup, &finding);
        if (checks[i]->hardware) checkup->hardware_ms += fmax(finding.ms, 0);
        insert(diagnosis->findings, i, &finding);
    }
    return diagnosis;
}

void diagnosis_free(Diagnosis *diagnosis) {
    if (!diagnosis) return;
    for (int i = 0; i < CHECKS; i++) free(diagnosis->findings[i].message);
    free(diagnosis->checkup.logs);
    free(diagnosis->checkup.machine);
    bandwidth_free(diagnosis->checkup.bandwidth);
    free(diagnosis);
}
