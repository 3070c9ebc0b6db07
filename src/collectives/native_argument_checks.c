/* The native MPI is asked once for each case, with a call on a communicator that has only this rank. */
#include "collectives/native_argument_checks.h"

#include "collectives/signatures.h"
#include "comm/context.h"
#include "transport/quirks.h"
#include "util/assertion.h"

#include <pthread.h>
#include <stdatomic.h>

/* One more than the error class; zero if the native MPI has not been asked. */
static _Atomic int cached_results[TUTTI_COLLECTIVE_COUNT][TUTTI_ARGUMENT_CASE_COUNT];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

#define CALL_NATIVE(name, Name, NAME)                                                                                  \
    case TUTTI_##NAME: return PMPI_##Name(TUTTI_OF_##NAME(TUTTI_ARGUMENT));

/* The variables have the names that signatures.h gives the parameters. */
static int make_test_call(tutti_collective collective, tutti_argument_case argument_case, MPI_Comm comm)
{
    int memory[4] = {};
    int *sendbuf = memory;
    int *recvbuf = argument_case == TUTTI_ALIASED || argument_case == TUTTI_ALIASED_ONE ? memory : memory + 2;

    int recvcount = 2;
    if (argument_case == TUTTI_ALIASED_ONE) recvcount = 1;
    if (argument_case == TUTTI_NULL_TYPE) recvcount = 0;
    int sendcount = argument_case == TUTTI_SPARE_CAPACITY ? 1 : recvcount;
    const int *recvcounts = &recvcount;
    const int *sendcounts = sendcount == recvcount ? recvcounts : &sendcount;

    int root = 0;
    const int *sdispls = &root, *rdispls = &root;
    MPI_Datatype sendtype = argument_case == TUTTI_NULL_TYPE ? MPI_DATATYPE_NULL : MPI_INT;
    MPI_Datatype recvtype = sendtype;
    const MPI_Datatype *sendtypes = &sendtype, *recvtypes = &sendtype;
    MPI_Op op = MPI_SUM;

    switch (collective) {
        TUTTI_WITH_BUFFERS(CALL_NATIVE)
    default: return MPI_SUCCESS;
    }
}

static int query_error_class(tutti_collective collective, tutti_argument_case argument_case)
{
    MPI_Group self_group;
    MPI_Comm comm;
    PMPI_Comm_group(MPI_COMM_SELF, &self_group);
    int mpi_error = PMPI_Comm_create_group(tutti_context_get()->channel, self_group, 0, &comm);
    PMPI_Group_free(&self_group);
    if (mpi_error) return MPI_SUCCESS;

    int error_class = MPI_SUCCESS;
    PMPI_Comm_set_errhandler(comm, tutti_quirks_get()->errors_return);
    PMPI_Error_class(make_test_call(collective, argument_case, comm), &error_class);
    PMPI_Comm_free(&comm);
    return error_class;
}

int tutti_native_check_arguments(tutti_collective collective, tutti_argument_case argument_case)
{
    TUTTI_ASSERT(collective < TUTTI_COLLECTIVE_COUNT && argument_case < TUTTI_ARGUMENT_CASE_COUNT);
    _Atomic int *result = &cached_results[collective][argument_case];
    if (*result == 0) {
        pthread_mutex_lock(&lock);
        *result = 1 + query_error_class(collective, argument_case);
        pthread_mutex_unlock(&lock);
    }
    return *result - 1;
}
