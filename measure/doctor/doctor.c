#include "measure/doctor/check.h"

#include "base/heap.h"

#include <math.h>

/* Findings of equal cost keep this order. Each of the last three needs the costs of those before it. */
static const Check *const checks[] = {
    &peer_corrupt_check,   &peer_hang_check,     &narrow_link_check,  &slow_link_check,          &remote_numa_check,
    &no_peer_access_check, &shared_uplink_check, &peer_slower_check,  &throttling_check,         &slow_gpu_check,
    &iommu_check,          &input_bound_check,   &launch_bound_check, &too_small_to_scale_check,
};
_Static_assert(COUNT_OF(checks) == CHECKS, "CHECKS counts the table");

/* A cost that is unknown may be the greatest. */
static bool comes_before(const Finding *a, const Finding *b) {
    if (a->verdict != b->verdict) return a->verdict < b->verdict;
    Framework by = a->ms[FRAMEWORK_OWN] == b->ms[FRAMEWORK_OWN] ? FRAMEWORK_DDP : FRAMEWORK_OWN;
    return !isnan(b->ms[by]) && (isnan(a->ms[by]) || a->ms[by] > b->ms[by]);
}

static void rank_findings(Finding *findings) {
    for (int i = 1; i < CHECKS; i++) {
        Finding finding = findings[i];
        int place = i;
        for (; place > 0 && comes_before(&finding, &findings[place - 1]); place--)
            findings[place] = findings[place - 1];
        findings[place] = finding;
    }
}

static void run_checks(Diagnosis *diagnosis, bool hardware) {
    Checkup *checkup = &diagnosis->checkup;
    for (Finding *finding = diagnosis->findings; finding < diagnosis->findings + CHECKS; finding++) {
        if (finding->check->hardware != hardware) continue;
        finding->check->look(checkup, finding);
        for (Framework framework = 0; framework < FRAMEWORKS; framework++)
            checkup->explained_ms[framework] += fmax(finding->ms[framework], 0);
    }
}

Diagnosis *doctor_examine(DeviceSet *devices, const DoctorRequest *request, Error *error) {
    Diagnosis *diagnosis = NEW(Diagnosis, 1);
    Checkup *checkup = &diagnosis->checkup;
    checkup->request = request;
    if (!checkup_run(devices, checkup, error)) {
        diagnosis_free(diagnosis);
        return NULL;
    }
    for (int i = 0; i < CHECKS; i++)
        diagnosis->findings[i] = (Finding){.check = checks[i], .verdict = VERDICT_CLEAR, .advice = checks[i]->advice};
    run_checks(diagnosis, true);
    price_hardware(diagnosis);
    run_checks(diagnosis, false);
    rank_findings(diagnosis->findings);
    return diagnosis;
}

void diagnosis_free(Diagnosis *diagnosis) {
    if (!diagnosis) return;
    for (Finding *finding = diagnosis->findings; finding < diagnosis->findings + CHECKS; finding++)
        free(finding->message), free(finding->with), free(finding->without);
    for (int i = 0; i < diagnosis->cure_count; i++) free(diagnosis->cures[i].description);
    free(diagnosis->cures);
    free(diagnosis->checkup.logs);
    free(diagnosis->checkup.machine);
    bandwidth_free(diagnosis->checkup.bandwidth);
    free(diagnosis);
}
