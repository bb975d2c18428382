/* From what --data names to the originals and labels of one data set.
 *
 * The search looks at the path and up to three levels below it, where archives and torchvision put things. Each format
 * says how well each place matches it. A clear best is read; two good ones are refused, and both are named.
 *
 *     photos/features.npz    weak: it has no labels
 *     photos/cat/1.jpg       sure: class folders. These are read, and a note names the file.
 *     photos/dog/1.jpg
 */
#pragma once

#include "data/dataset.h"

/* Afterwards all splits have images of one shape that can be fitted to the input, or else are all image files. There is
 * a training split, unless `test_only` is set and there is a test split. The caller cleans up after a failure. */
bool find_and_read(const DataRequest *request, Dataset *dataset, Error *error);

/* Makes a test split, all labelled 0, of these files and of the images in these folders. */
bool find_unlabelled(const DataRequest *request, char *const *paths, int count, Dataset *dataset, Error *error);

/* Whether the program made the set itself. */
bool dataset_is_built_in(const Dataset *dataset);
