/* One small set of samples that the tests write in every format, and expect to get back. */
#pragma once

#include "data/dataset.h"
#include "tests/test.h"

#include <stdio.h>

enum { SAMPLE_CLASSES = 3 };

/* Smooth, as real images are, but different in every direction. */
uint8_t sample_level(int sample, int y, int x, int c);
int sample_label(int sample);

/* HWC, for free(). */
uint8_t *sample_pixels(int sample, ImageShape shape);

/* That the split holds exactly the samples from `first` on. */
void check_samples(const Split *split, int first, int count);

/* Makes the folders on the way. */
FILE *create_file(const char *path);
void create_text(const char *path, const char *text);
void cut_file(const char *path, long removed_bytes);

/* Skips the test without zlib. */
void gzip_file(const char *path, const char *packed_path);

void put_little(FILE *file, uint64_t value, int bytes);
void put_big(FILE *file, uint64_t value, int bytes);

/* Valid until the next call. */
const Dataset *open_request(DataRequest request);
const Dataset *open_set(const char *path, ImageShape shape);
void check_request_refused(DataRequest request, const char *cause);
void check_refused(const char *path, ImageShape shape, const char *cause);
void check_note(const Dataset *dataset, const char *part);
