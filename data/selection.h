/* Which of the samples that a format found are used, and for what. */
#pragma once

#include "data/dataset.h"

/* Decodes every file of the set once, and leaves out those that fail. */
bool select_decodable(Dataset *dataset, Error *error);

/* Moves a tenth of each class to the test split, which is empty. The choice depends on nothing but the labels, so a
 * later `eval` tests on the same samples, whatever the seed was. */
void select_held_out(Dataset *dataset);
