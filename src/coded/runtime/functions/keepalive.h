/* A thread that tells the root that a worker is alive while the worker's own thread is inside the program's function.
 * It calls MPI only between `begin` and `end`, so MPI_THREAD_SERIALIZED is enough. */
#pragma once

#include <mpi.h>
#include <pthread.h>

/* Set `comm`, and leave the rest at zero. */
typedef struct {
    MPI_Comm comm;
    bool is_initialized, has_thread;
    pthread_t thread;
    pthread_mutex_t mutex; /* protects the rest */
    pthread_cond_t stop_condition;
    bool is_active, should_stop;
    MPI_Request request;
} tutti_keepalive;

/* Whether MPI's thread level allows the thread. Without it, `begin` and `end` do nothing. */
bool tutti_keepalive_is_supported(void);

void tutti_keepalive_begin(tutti_keepalive *keepalive);
void tutti_keepalive_end(tutti_keepalive *keepalive);
void tutti_keepalive_free(tutti_keepalive *keepalive);
