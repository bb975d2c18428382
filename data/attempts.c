#include "data/attempts.h"

#include "base/parallel.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct {
    Attempt *attempt;
    void *shared;
    _Atomic int32_t first_failure;
    pthread_mutex_t lock;
    Error *error;
} Attempts;

static void attempt_one(int index, void *shared) {
    Attempts *attempts = shared;
    Error error;
    if (index > attempts->first_failure || attempts->attempt(attempts->shared, index, &error)) return;
    pthread_mutex_lock(&attempts->lock);
    if (index < attempts->first_failure) {
        attempts->first_failure = index;
        *attempts->error = error;
    }
    pthread_mutex_unlock(&attempts->lock);
}

bool attempt_all(int32_t count, Attempt *attempt, void *shared, Error *error) {
    Attempts attempts = {attempt, shared, count, PTHREAD_MUTEX_INITIALIZER, error};
    parallel_for(count, attempt_one, &attempts);
    return attempts.first_failure == count;
}
