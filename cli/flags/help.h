/* --help and the man page, both made from the table of commands, which ends with NULL. */
#pragma once

#include "cli/command.h"

#include <stdio.h>

#define VERSION "0.1.0"
#define PURPOSE "train convolutional networks on every GPU of a machine, with only the driver installed"

void help_print_overview(const Command *const *commands, FILE *file);
void help_print_command(const Command *command, FILE *file);
void help_print_man(const Command *const *commands, FILE *file);

/* Whether flag number `index` needs its group's title above it, or belongs under the one before. */
bool help_starts_section(const Invocation *invocation, int index);

/* Both are for free(): "-b, --batch-size N", and the option's help with its default. */
char *help_flag(const Option *option);
char *help_sentence(const Option *option);

/* Continues a line that has reached column `indent`, breaks it between words, and ends it. */
void help_print_wrapped(const char *text, int indent, FILE *file);
