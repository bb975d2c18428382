/* Which of the samples that a format found are used, and for what. The rule is that no image which shaped the weights
 * is scored, by whatever name it turns up again (data/identity.h). */
#pragma once

#include "data/dataset.h"

/* Decodes every file of the set once, and leaves out those that fail. */
bool select_decodable(Dataset *dataset, Error *error);

/* Holds out the splits that are needed and missing, and records what the weights will have seen. */
bool select_for_training(const DataRequest *request, Dataset *dataset, Error *error);

/* Leaves only a test split: the set's own, or else all its images, without those that the request has seen. */
bool select_for_scoring(const DataRequest *request, Dataset *dataset, Error *error);
