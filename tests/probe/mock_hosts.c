/* Preloaded below tutti, to make one machine look like several. PRETEND_HOSTS has each rank's host name, and
 * PRETEND_SWITCHES what Slurm would put before it, both with bars between ranks. PRETEND_SLOW_SENDS delays
 * point-to-point sends, which gives the native collectives an advantage that the cost model cannot predict. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* Copies this rank's entry of the bar-separated `fields` to `field`, and returns its length. */
static int get_rank_field(char *field, const char *fields)
{
    int rank;
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (!fields) abort();
    for (int i = 0; i < rank; i++) fields = strchr(fields, '|') + 1;
    return sprintf(field, "%.*s", (int)strcspn(fields, "|"), fields);
}

int PMPI_Get_processor_name(char *name, int *resultlen)
{
    char address[512];
    const char *switches = getenv("PRETEND_SWITCHES");
    *resultlen = get_rank_field(name, getenv("PRETEND_HOSTS"));
    if (!switches) return MPI_SUCCESS;

    int path_length = get_rank_field(address, switches);
    sprintf(address + path_length, ".%s", name);
    return setenv("SLURM_TOPOLOGY_ADDR", address, 1);
}

int PMPI_Isend(const void *buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
               MPI_Request *request)
{
    __typeof__(PMPI_Isend) *next_isend = dlsym(RTLD_NEXT, "PMPI_Isend");
    if (getenv("PRETEND_SLOW_SENDS")) nanosleep(&(struct timespec){.tv_nsec = 20000000}, nullptr);
    return next_isend(buf, count, datatype, dest, tag, comm, request);
}
