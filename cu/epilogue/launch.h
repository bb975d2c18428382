#pragma once

#include "cu/epilogue/args.h"
#include "cu/launch.h"

void map_launch(LaunchList *list, const MapArgs *args);

/* The rest is for the planners of other families. */

/* The least memory traffic of an epilogue, for a twin's `bytes`. */
double epilogue_bytes(const Epilogue *epilogue);

/* Adds the constants that cu/epilogue/epilogue.cuh needs. */
void epilogue_define(Launch *launch, const Epilogue *epilogue);

/* A kernel built on stream_through() of cu/epilogue/stream.cuh. */
typedef struct {
    const char *source, *entry;
    const void *args;
    size_t args_bytes;
    const Epilogue *epilogue; /* points into `args` */
    const Define *defines;    /* its own, ended by an entry without a name; may be NULL */
    bool reads_windows;       /* of several pixels for each that it makes, which keeps enough loads in flight */
} StreamKernel;

void epilogue_stream(LaunchList *list, StreamKernel kernel);

/* What a matrix kernel can do beyond the stages that take one vector at a time. */
typedef struct {
    bool pool;    /* it holds whole 2x2 windows */
    int sum_rows; /* it can write this many rows of partial sums, [row][c], every one in full; 0: it cannot sum */
} EpilogueSkills;

/* An epilogue shared between a kernel and the launches after it. */
typedef struct {
    Epilogue own; /* give this to the kernel */
    MapArgs rest;
    AddRowsArgs rows;
} EpilogueParts;

EpilogueParts epilogue_divide(LaunchList *list, const Epilogue *whole, EpilogueSkills skills);

/* Call after adding the kernel's launch. */
void epilogue_complete(LaunchList *list, const EpilogueParts *parts);

/* For a sum that was split among blocks. Not on TIER_CPU. */
void merge_launch(LaunchList *list, const MergeArgs *args);
void add_rows_launch(LaunchList *list, const AddRowsArgs *args);
