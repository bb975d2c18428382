#include "comm/ranks/library.h"

#include "base/error.h"

#ifdef HAVE_MPI

#include <mpi.h>
#include <string.h>
#include <unistd.h>

_Static_assert(sizeof(MPI_Request) <= sizeof(Transfer), "a Transfer holds an MPI_Request");

static MPI_Request *request_of(Transfer *transfer) { return (MPI_Request *)transfer; }

#define MPI(call) check(call, #call)

static void check(int code, const char *call) {
    if (code == MPI_SUCCESS) return;
    char cause[MPI_MAX_ERROR_STRING];
    MPI_Error_string(code, cause, &(int){0});
    fatal("%s failed: %s", call, cause);
}

const char *library_name(void) {
    static char name[MPI_MAX_LIBRARY_VERSION_STRING];
    MPI_Get_library_version(name, &(int){0});
    name[strcspn(name, ",\n")] = '\0';
    for (char *tab = name; (tab = strchr(tab, '\t'));) *tab = ' ';
    return name;
}

void library_open(int *process, int *processes) {
    int granted;
    MPI(MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &granted));
    if (granted < MPI_THREAD_FUNNELED) fatal("%s does not allow threads beside it", library_name());
    MPI(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
    MPI(MPI_Comm_rank(MPI_COMM_WORLD, process));
    MPI(MPI_Comm_size(MPI_COMM_WORLD, processes));
}

/* MPICH 4.0 over UCX hangs if one process starts to finalize while another is still inside any other call. */
void library_close(void) {
    enum { SETTLE_MICROSECONDS = 100000 };
    MPI(MPI_Barrier(MPI_COMM_WORLD));
    usleep(SETTLE_MICROSECONDS);
    MPI(MPI_Finalize());
}

void library_abort(int status) {
    MPI_Abort(MPI_COMM_WORLD, status);
    _exit(status);
}

void library_send(Transfer *transfer, int to, int tag, const void *data, size_t bytes) {
    MPI(MPI_Isend(data, (int)bytes, MPI_BYTE, to, tag, MPI_COMM_WORLD, request_of(transfer)));
}

void library_receive(Transfer *transfer, int from, int tag, void *data, size_t most_bytes) {
    MPI(MPI_Irecv(data, (int)most_bytes, MPI_BYTE, from, tag, MPI_COMM_WORLD, request_of(transfer)));
}

TransferState library_test(Transfer *transfer) {
    int done;
    if (MPI_Test(request_of(transfer), &done, MPI_STATUS_IGNORE) != MPI_SUCCESS) return TRANSFER_BROKEN;
    return done ? TRANSFER_DONE : TRANSFER_RUNNING;
}

void library_sum(float *floats, size_t count) {
    MPI(MPI_Allreduce(MPI_IN_PLACE, floats, (int)count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD));
}

#else

static _Noreturn void absent(void) { fatal("this ringtrain was built without MPI"); }

/* NOLINTBEGIN(misc-unused-parameters) */
#pragma GCC diagnostic ignored "-Wunused-parameter"
const char *library_name(void) { return NULL; }
void library_open(int *process, int *processes) { absent(); }
void library_close(void) { absent(); }
void library_abort(int status) { absent(); }
void library_send(Transfer *transfer, int to, int tag, const void *data, size_t bytes) { absent(); }
void library_receive(Transfer *transfer, int from, int tag, void *data, size_t most_bytes) { absent(); }
TransferState library_test(Transfer *transfer) { absent(); }
void library_sum(float *floats, size_t count) { absent(); }
/* NOLINTEND(misc-unused-parameters) */

#endif
