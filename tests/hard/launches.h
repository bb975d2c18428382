/* Plans a model for a card that is not there, and holds each launch against CUDA's limits. */
#pragma once

#include "nn/graph/plan.h"

typedef struct {
    Target target;
    GraphSpec spec;
    int workers;
} PlanCase;

/* Any tier, SM count, precision and number of workers, with a batch up to the largest that the model allows. */
PlanCase plan_case_draw(const Model *model, uint64_t key);

/* For launch_list_free(). Its addresses are not usable. */
LaunchList checked_launches(const Model *model, const PlanCase *planned);
