/* Shared by comm/exchange_setup.c, which fills it, and comm/exchange.c, which runs it. */
#pragma once

#include "comm/scheme.h"

struct ExchangeWorker {
    Task *tasks; /* for each bucket */
    int task_count;
    bool no_overlap;
    CUstream compute;
    Arena arena;
    Program *program;

    Rank *member;          /* NULL in a local exchange, which has none of the following either */
    Proxy *proxy;          /* makes all calls on the rank's streams */
    StepState *aside_step; /* the rank's stream has its own, since the next step may begin before it is done */
    Span set_aside_step;   /* empty if no update needs it */
};
