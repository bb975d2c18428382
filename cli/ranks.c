#include "cli/ranks.h"

#include "base/counting.h"
#include "base/heap.h"
#include "base/text.h"
#include "cli/flags/help.h"
#include "comm/ranks/agreement.h"
#include "comm/ranks/world.h"

#include <inttypes.h>
#include <string.h>

/* Flags that each rank may have its own way, and flags that name a file of rank 0 but concern all. */
static const char OWN_FLAGS[] = "devices|workers|ngpus|machine|kernels|model|data|report|trace|log|json|csv";
static const char FILE_FLAGS[] = "init|class-names|save|checkpoint";

static Claim claim_flag(const Flag *flag) {
    const Option *option = flag->option;
    const char *value = "not given";
    if (flag->given) value = option->value && !text_is_among(option->name, FILE_FLAGS) ? flag->text : "given";
    char name[sizeof(Claim){0}.name];
    snprintf(name, sizeof name, "--%s", option->name);
    return claim(name, "%s", text_is_among(option->name, OWN_FLAGS) ? "" : value);
}

static bool check_flags(const Invocation *invocation, Error *error) {
    Claim *claims = NEW(Claim, invocation->flag_count);
    for (int i = 0; i < invocation->flag_count; i++) claims[i] = claim_flag(&invocation->flags[i]);
    bool same = agreement_check(claims, invocation->flag_count, error);
    free(claims);
    return same;
}

bool ranks_check_invocation(const Invocation *invocation, Error *error) {
    if (world_size() == 1) return true;
    const Command *command = invocation->command;
    Claim claims[] = {claim("the version", VERSION), claim("the command", "%s", command->name)};
    if (!agreement_check(claims, COUNT_OF(claims), error)) return false;
    if (!command->across_ranks)
        return fail(error,
                    "%s runs in one process, so start it without a launcher; train, scale and allreduce work "
                    "across ranks",
                    command->name);
    return check_flags(invocation, error);
}

/* The pixels of a streamed set are not in its checksum, but its mean and deviation are made from them. */
static uint64_t hash_data(const Job *job) {
    Normalization normalization = job_normalization(job);
    return hash_add(dataset_checksum(&job->dataset), &normalization, sizeof normalization);
}

bool ranks_check_job(const Job *job, Error *error) {
    if (world_size() == 1) return true;
    const Model *model = &job->model;
    Claim claims[] = {
        claim("the model", "%d layers with checksum %016" PRIx64, model->layer_count,
              hash_add(HASH_START, model->text, strlen(model->text))),
        claim("the data", "%d training images with checksum %016" PRIx64, job->dataset.train.count, hash_data(job))};
    return agreement_check(claims, COUNT_OF(claims), error);
}
