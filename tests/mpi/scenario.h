/* The framework of test programs that run the scenarios named by their arguments, on all ranks of MPI_COMM_WORLD. */
#pragma once

#include "util/base.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#define CHECK(condition)                                                                                               \
    do {                                                                                                               \
        if (!(condition)) {                                                                                            \
            fprintf(stderr, "rank %d, line %d: %s\n", rank, __LINE__, #condition);                                     \
            MPI_Abort(WORLD, 1);                                                                                       \
            exit(1);                                                                                                   \
        }                                                                                                              \
    } while (0)
#define WORLD MPI_COMM_WORLD

constexpr int MAX_RANKS = 16;

static int rank, rank_count;

typedef struct {
    const char *name;
    void (*run)(void);
} scenario;

// clang-format off
#define SCENARIO(name) {#name, name}
// clang-format on

static inline long get_peak_kib(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

static inline int get_error_class(int error)
{
    int error_class;
    MPI_Error_class(error, &error_class);
    return error_class;
}

static int error_count, last_error;

static inline void count_error(MPI_Comm *, int *error, ...)
{
    last_error = *error;
    error_count++;
}

/* Returns the error of the last call, given its `return_code`, and clears `last_error`. MPICH 5 returns MPI_SUCCESS
 * once a user's handler has seen the error. */
static inline int consume_error(int return_code)
{
    int error = return_code ? return_code : last_error;
    last_error = MPI_SUCCESS;
    return error;
}

/* Returns a duplicate of MPI_COMM_WORLD whose handler counts errors. The handler of MPI_COMM_WORLD stays fatal. */
static inline MPI_Comm create_error_counting_comm(void)
{
    MPI_Comm comm;
    MPI_Errhandler handler;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_create_errhandler(count_error, &handler);
    MPI_Comm_set_errhandler(comm, handler);

    MPI_Errhandler_free(&handler);
    error_count = 0;
    last_error = MPI_SUCCESS;
    return comm;
}

static inline void run_scenario(const scenario *entry)
{
    entry->run();
    PMPI_Barrier(WORLD);
    if (rank == 0) printf("%s passed\n", entry->name);
    fflush(stdout);
}

/* Runs the scenarios that `argv` names, or all of them if it names none. */
static inline int run_scenarios(const scenario *scenarios, int count, int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &rank_count);

    for (int i = 0; argc < 2 && i < count; i++) run_scenario(&scenarios[i]);
    for (int i = 1; i < argc; i++) {
        int index = 0;
        while (index < count && strcmp(scenarios[index].name, argv[i]) != 0) index++;
        CHECK(index < count);
        run_scenario(&scenarios[index]);
    }
    return MPI_Finalize();
}
