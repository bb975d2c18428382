/* Which cards a request means, which kernels they get, and how they are sliced. The choices are pure functions, so a
 * test can choose among the cards of any machine. */
#pragma once

#include "runtime/device.h"

/* An entry for each card that the provider has, in the driver's order, without a context or a tier. */
void cards_list(DeviceSet *cards);

/* A card of the kind that is used by default: the one with the most SMs in all, so not the display's small card. */
const Device *choose_main_kind(const DeviceSet *cards);

/* Fills `devices` from the `cards` that the driver has, with an entry for each worker. Contexts come later. */
bool choose_devices(const DeviceRequest *request, const DeviceSet *cards, DeviceSet *devices, Error *error);

/* Gives all devices one tier: the one asked for, or else the fastest that every one of them has. */
bool choose_tier(const char *kernels, DeviceSet *devices, Error *error);

/* Refuses what is wrong with a request on any machine, before a driver is opened. */
bool choice_check(const DeviceRequest *request, Error *error);

/* Slices: green contexts that each own a disjoint, equal part of a card's SMs. They share its memory and its link. */

/* Cuts one card into `parts`, and gives the first `count` of them to `slices`, with their contexts and SM counts. */
bool slices_create(Device *slices, int count, int parts, Error *error);
void slice_destroy(const Device *slice);
