/* A machine's PCIe tree as inline SVG, with the ring drawn below its GPUs. */
#pragma once

#include "runtime/machine/machine.h"

#include <stdio.h>

/* `ring` holds the GPU at each position. `marked` is NULL, or says for each GPU whether to draw attention to it. */
void tree_draw(const Machine *machine, const int *ring, int ring_count, const bool *marked, FILE *page);
