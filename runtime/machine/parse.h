/* What the two parsers share. */
#pragma once

#include "runtime/machine/machine.h"

enum { MAX_WORDS = 256 };

/* Reads a text line by line, cutting it into words in place. Start as {.rest = text}. */
typedef struct {
    char *rest;
    int number; /* of the current line, from 1 */
    int indent; /* in columns */
    char *words[MAX_WORDS];
    int word_count; /* any beyond MAX_WORDS are dropped */
} Lines;

/* Moves to the next line with a word before any `comment` character, which may be 0. False at the end. */
bool lines_next(Lines *lines, char comment);

/* Whether the text holds the start of a matrix. */
bool paste_recognise(const char *text);

/* On failure, lines->number is the line at fault, or 0 if there is none. */
bool paste_parse(Lines *lines, Machine *machine, Error *error);
bool description_parse(Lines *lines, Machine *machine, Error *error);

/* Of one NVLink, from P100 to H100. */
#define NVLINK_RATE 20e9

/* A number and its unit. Each fails with an example of what it takes. */
bool word_to_rate(const char *text, double *bytes_per_second, Error *error);
bool word_to_size(const char *text, double *bytes, Error *error);
bool word_to_duration(const char *text, double *seconds, Error *error);
bool word_to_flops(const char *text, double *flops_per_second, Error *error);

/* genNxW, or a rate. */
bool word_to_link(const char *text, Link *link, Error *error);

enum { MAX_GENERATION = 7 };

/* The key=value settings of a machine file. Each applies to the part or the GPU that was added last. */

typedef struct {
    const char *key; /* NULL ends a table */
    bool (*apply)(const char *text, Machine *machine, Error *error);
} Setting;

extern const Setting SOCKET_SETTINGS[], LINK_SETTINGS[], GPU_SETTINGS[], NETWORK_SETTINGS[];

/* Cuts the words at their '='. */
bool settings_apply(const Setting *table, char *const *words, int count, Machine *machine, Error *error);
