/* The test images that a classifier was surest of and got wrong, as the model saw them. Wrong labels show here first.
 * Each picture is a BMP inside the page, which needs no codec. */
#pragma once

#include "data/dataset.h"
#include "nn/metrics.h"

#include <stdio.h>

void mistakes_draw(const Dataset *dataset, const Evaluation *score, FILE *page);
