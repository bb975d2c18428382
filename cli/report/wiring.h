/* A machine's tree as text. */
#pragma once

#include "runtime/machine/machine.h"

#include <stdio.h>

/* In the syntax of a machine file, with all else in comments, so that it can be copied into one and edited. */
void wiring_print_tree(const Machine *machine, FILE *file);

/* Such as " gen3x16" or " 6.2GB/s". Returns its length. */
int wiring_print_link(Link link, FILE *file);

const char *wiring_kind_name(PartKind kind);

/* A machine's PCIe tree as inline SVG, with the ring drawn below its GPUs. */

/* `ring` holds the GPU at each position. `marked` is NULL, or says for each GPU whether to draw attention to it. */
void tree_draw(const Machine *machine, const int *ring, int ring_count, const bool *marked, FILE *page);
