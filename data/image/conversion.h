/* How the values that a file stores become the bytes that a model sees.
 *
 * Bytes stay as they are. Deeper values take their type's usual scale, such as 0 to 65535 or 0.0 to 1.0, unless that
 * would round the picture away, as it does for 12 bits in a 16-bit PNG. Then a curve is fitted to the training images:
 * a straight line from their least value to their greatest, bent only where a few far values would crush the others.
 *
 *     255 |                        ___...---*      a hot pixel
 *      64 |    *---'''```
 *       0 |  *'                                    all the other pixels
 *         +-1030-1110----------------------4095
 */
#pragma once

#include "base/error.h"
#include "cu/input.h"

#include <stddef.h>

enum { MAX_KNOTS = 8 };

/* Straight between the knots, whose values rise, and flat beyond them. */
typedef struct {
    int knots;
    double values[MAX_KNOTS], levels[MAX_KNOTS];
} Curve;

/* All zero is the usual scale. */
typedef struct {
    bool version_1;  /* as weights that store no conversion were trained: alpha is dropped, and only JPEG is turned */
    int curve_count; /* none, one for all channels, or one for each */
    Curve curves[NORMALIZED_CHANNELS];
} PixelConversion;

/* Some of a set's deep values, among them each channel's least and greatest. All are finite. */
typedef struct {
    double *values; /* [pixels][channels] */
    size_t pixels;
    int channels; /* at most NORMALIZED_CHANNELS */
    double white; /* the value that the usual scale turns into 255 */
} ValueSample;

/* Replaces the curves with those that the sample needs, unless the present ones suit it. */
void conversion_fit(PixelConversion *conversion, const ValueSample *sample);

/* Fails if most of the sample's information would be lost: then trained weights were given another kind of data. */
bool conversion_check(const PixelConversion *conversion, const ValueSample *sample, Error *error);

/* Whether the usual scale is in use, and rounds the sample to a few levels. */
bool conversion_crushes(const PixelConversion *conversion, const ValueSample *sample);

/* `white` is as in a ValueSample. NaN gives 0. */
uint8_t conversion_level(const PixelConversion *conversion, double value, int channel, double white);

/* As JSON, for free(). */
char *conversion_to_text(const PixelConversion *conversion);

/* NULL stands for weights that store none. The message gives only the cause. */
bool conversion_parse(const char *text, PixelConversion *conversion, Error *error);
