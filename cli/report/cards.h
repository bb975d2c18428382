/* Charts of the cards' temperatures and clocks over time. One that no card has figures for is left out. */
#pragma once

#include "runtime/telemetry.h"

#include <stdio.h>

void cards_draw(const CardLog *logs, int count, FILE *page);
