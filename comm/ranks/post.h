/* The post is the one thread that calls MPI. Other threads hand it parcels, and get a baton back on delivery. */
#pragma once

#include "comm/links/handoff.h"
#include "comm/ranks/library.h"

enum { TAG_PULSE, TAG_BLOCKS, FIRST_PIPE_TAG };

/* The holders of a baton that no worker has a part in. */
enum { POST_THREAD, MAIN_THREAD };

typedef enum { PARCEL_SEND, PARCEL_RECEIVE, PARCEL_SUM } ParcelKind;

typedef struct Parcel {
    ParcelKind kind;
    int process, tag; /* at the far end */
    void *data;
    size_t bytes;
    Handoff *baton; /* is passed to `owner` once `data` has been sent or filled */
    int owner;

    /* The rest is for comm/ranks/post.c. */
    struct Parcel *next;
    Transfer transfer;
} Parcel;

/* Starts the thread, and MPI on it. */
void post_open(int *process, int *processes);

/* Ends both. All parcels must have been delivered. */
void post_close(void);

/* From any thread. Borrows the parcel until it is delivered. Parcels set out in the order in which they came. */
void post_submit(Parcel *parcel);
