/* The first step of reading a model: its blocks, repeats, conditions and arithmetic are expanded into plain lines.
 *
 *     block unit width
 *       conv conv out={width} kernel=3 pad=1
 *       add with=in
 *     end                                        relu stem
 *     relu stem                          ->      conv layer.0.conv out=64 kernel=3 pad=1
 *     repeat 2 as i                              add layer.0 with=stem
 *       unit layer.{i} width=64                  conv layer.1.conv out=64 kernel=3 pad=1
 *     end                                        add layer.1 with=layer.0
 *
 * This knows no type of layer, and no keys but `from` and `with`. What it does not know it passes on to the parser. */
#pragma once

#include "base/error.h"
#include "cu/input.h"

enum { MAX_LAYERS = 2000 };

/* An `input` line, a `defaults` line or a layer, without a comment and never blank. */
typedef struct {
    char *text;
    int line;     /* of the model's text */
    int use_line; /* for a layer inside a block: the line outside all blocks that uses it. Otherwise 0 */
} PlainLine;

typedef struct {
    PlainLine *items;
    int count;
} PlainLines;

/* Errors name the source, the line and the cause. After a failure there is nothing to free. */
bool blocks_expand(const char *source, const char *text, PlainLines *lines, Error *error);
void plain_lines_free(PlainLines *lines);

/* Puts the line's place in front of the error's message. Always false. */
bool plain_line_fail(const char *source, const PlainLine *line, Error *error);

/* A model's text with another `input` line, for free(). */
char *text_with_input(const char *text, ImageShape input);
