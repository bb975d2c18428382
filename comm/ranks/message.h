/* One thread makes all the calls to MPI: a progress thread. The others submit messages to it, and wait on a handoff. */
#pragma once

#include "comm/links/handoff.h"
#include "comm/ranks/library.h"

typedef enum { MESSAGE_SEND, MESSAGE_RECEIVE, MESSAGE_SUM } MessageKind;

typedef struct Message {
    MessageKind kind;
    int process, tag; /* at the far end */
    void *data;
    size_t bytes;
    Handoff *handoff; /* is passed to `owner` once `data` has been sent or filled */
    int owner;

    /* The rest is for comm/ranks/message.c. */
    struct Message *next;
    Transfer transfer;
} Message;

/* Starts the thread, and MPI on it. */
void message_thread_start(int *process, int *processes);

/* Ends both. All messages must have been delivered. */
void message_thread_stop(void);

/* From any thread. Borrows the message until it is delivered. Messages start in the order of their submission. */
void message_submit(Message *message);
