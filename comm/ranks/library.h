/* All that ringtrain asks of MPI. Only comm/ranks/library.c sees its header, and one thread makes all these calls. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { MAX_PROCESSES = 64 };
enum { TAG_HEARTBEAT, TAG_BLOCKS, FIRST_PIPE_TAG };

/* The two holders of a handoff between the thread that calls MPI and the main thread. */
enum { MESSAGE_THREAD, MAIN_THREAD };

/* Such as "Open MPI v4.1.4". NULL in a build without MPI=1, where the rest must not be called. Any thread may ask. */
const char *library_name(void);

void library_open(int *process, int *processes);
void library_close(void);

/* Asks the launcher to end every process. */
_Noreturn void library_abort(int status);

/* Room for an MPI_Request, which is a pointer in some libraries and an int in others. */
typedef struct {
    void *request;
} Transfer;

typedef enum { TRANSFER_RUNNING, TRANSFER_DONE, TRANSFER_BROKEN } TransferState;

/* Messages between two processes arrive in the order sent, if their tags are equal. Each is less than 2 GiB. */
void library_send(Transfer *transfer, int to, int tag, const void *data, size_t bytes);
void library_receive(Transfer *transfer, int from, int tag, void *data, size_t most_bytes);

/* Never waits. Bytes move only while this is being called. */
TransferState library_test(Transfer *transfer);

/* MPI_Allreduce, in place. Training never calls it: it is the yardstick of `allreduce --compare-mpi`. */
void library_sum(float *floats, size_t count);
