/* Slices: green contexts that each own a disjoint, equal part of a card's SMs. They share its memory and its link. */
#pragma once

#include "runtime/device.h"

/* Cuts one card into `parts`, and gives the first `count` of them to `slices`, with their contexts and SM counts. */
bool slices_create(Device *slices, int count, int parts, Error *error);
void slice_destroy(const Device *slice);
