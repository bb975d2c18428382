/* Random cases, for the indices beyond a family's table. The same index always gives the same case. */
#pragma once

#include "cu/random.h"

typedef struct {
    uint64_t key, drawn;
} Draws;

static inline int draw_between(Draws *draws, int least, int most) {
    return least + (int)(random_draw(draws->key, draws->drawn++) % (uint64_t)(most - least + 1));
}

/* From 1 to `most`, with every order of magnitude equally likely. */
static inline int draw_size(Draws *draws, int most) {
    int orders = 0;
    while (most >> orders > 2) orders++;
    int limit = most >> draw_between(draws, 0, orders);
    return draw_between(draws, limit / 2 ? limit / 2 : 1, limit);
}

/* Half are whole tiles, for which the kernels drop their tests of the edge. */
static inline int draw_channels(Draws *draws, int most) {
    return draw_between(draws, 0, 1) ? 64 * draw_size(draws, most / 64) : draw_size(draws, most);
}

#define DRAW_FROM(draws, array) (array)[draw_between(draws, 0, (int)(sizeof(array) / sizeof *(array)) - 1)]
