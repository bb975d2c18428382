/* A machine's tree as text. */
#pragma once

#include "runtime/machine/machine.h"

#include <stdio.h>

/* In the syntax of a machine file, with all else in comments, so that it can be copied into one and edited. */
void wiring_print_tree(const Machine *machine, FILE *file);

/* Such as " gen3x16" or " 6.2GB/s". Returns its length. */
int wiring_print_link(Link link, FILE *file);

const char *wiring_kind_name(PartKind kind);
