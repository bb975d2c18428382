/* The keys of a layer's line. Each type of layer declares its own, once, and that one declaration drives parsing, the
 * messages about mistakes, the defaults and the comparison of a checkpoint's model with a run's. */
#pragma once

#include "base/error.h"
#include "cu/input.h"

typedef enum {
    ATTRIBUTE_INTEGER,
    ATTRIBUTE_CHANNELS, /* an integer, or the word "classes". It is the layer's number of output channels */
    ATTRIBUTE_EXTENT,   /* a height and a width: "1x7", or "3" for both */
    ATTRIBUTE_REAL,
    ATTRIBUTE_DROP_RATE, /* a probability below 1 */
    ATTRIBUTE_CHOICE,    /* its value is the word's place among `choices` */
} AttributeKind;

typedef struct {
    const char *name;
    AttributeKind kind;
    const char
        *fallback; /* the default as it would be typed, or an earlier key's name to take its value. NULL: required */
    double least, most;
    const char *choices;    /* such as "no|yes" */
    bool only_first_values; /* it does not change what the layer computes, only the weights that it starts from */
} Attribute;

enum { MAX_ATTRIBUTES = 12, OUT_CLASSES = -1 };

/* Only an extent has a second number. */
typedef struct {
    double first, second;
} AttributeValue;

/* The place of a key in a type's attributes, or -1. */
int attribute_find(const Attribute *attributes, const char *name);

/* The message says only what is wrong with the text. */
bool attribute_parse(const Attribute *attribute, const char *text, AttributeValue *value, Error *error);

/* Gives their defaults to the keys that were not `given`. Returns a required one that is missing, or NULL. */
const Attribute *attributes_complete(const Attribute *attributes, const bool *given, AttributeValue *values);

/* As it would be typed. */
typedef struct {
    char text[24];
} ExtentText;
ExtentText extent_text(Extent extent);
