/* Tiny data sets that any model learns at once: class k is bright in row k, over noise. */
#pragma once

/* FOLDER/train.csv and test.csv, each with `per_class` images of 1x8x8 for every class. */
void write_csv_set(const char *folder, int classes, int per_class);

/* FOLDER/train/classK/N.png and likewise test/, of 3x8x8. Skips the test in a build without libpng. */
void write_photos(const char *folder, int classes, int per_class);
