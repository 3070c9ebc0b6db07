/* MPI_Finalize runs the delete callbacks of the attributes on MPI_COMM_SELF, and those may use non-blocking
 * collectives. MPICH has removed its progress hooks and stopped locking by then, so such calls would never advance, and
 * the progress thread could be left holding one of MPICH's locks. These wrappers therefore note the attributes. Just
 * before MPICH's MPI_Finalize begins, they delete them in the same order and stop the progress thread. */
#include "comm/context.h"
#include "engine/async_progress.h"
#include "pmpi/wrapper.h"
#include "transport/quirks.h"
#include "util/base.h"

#include <pthread.h>

#ifndef OPEN_MPI

/* The oldest first. */
static int *keys;
static size_t key_count, key_capacity;
static pthread_mutex_t key_lock = PTHREAD_MUTEX_INITIALIZER;

static void note_attribute(MPI_Comm comm, int key)
{
    const tutti_context *world = tutti_context_get();
    if (comm != MPI_COMM_SELF || !world || !world->has_async_progress || tutti_quirks_get()->is_open_mpi) return;

    pthread_mutex_lock(&key_lock);
    bool is_new = true;
    for (size_t i = 0; i < key_count; i++)
        if (keys[i] == key) is_new = false;
    if (is_new && tutti_reserve(&keys, &key_capacity, key_count + 1, sizeof *keys)) keys[key_count++] = key;
    pthread_mutex_unlock(&key_lock);
}

/* The program may have deleted the attribute and freed its key. */
static bool has_attribute(int key)
{
    MPI_Errhandler handler;
    PMPI_Comm_get_errhandler(MPI_COMM_SELF, &handler);
    PMPI_Comm_set_errhandler(MPI_COMM_SELF, tutti_quirks_get()->errors_return);

    void *value;
    int is_found = false;
    int error = PMPI_Comm_get_attr(MPI_COMM_SELF, key, &value, &is_found);

    PMPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
    PMPI_Errhandler_free(&handler);
    return !error && is_found;
}

static void prepare_finalize(void)
{
    while (key_count > 0) {
        int key = keys[--key_count];
        if (has_attribute(key)) PMPI_Comm_delete_attr(MPI_COMM_SELF, key);
    }
    free(keys);
    keys = nullptr;
    key_capacity = 0;
    tutti_async_progress_stop_thread();
}

TUTTI_FINALIZE_WRAPPERS(prepare_finalize())

int MPI_Comm_set_attr(MPI_Comm comm, int comm_keyval, void *attribute_val)
{
    note_attribute(comm, comm_keyval);
    return TUTTI_NEXT(MPI_Comm_set_attr)(comm, comm_keyval, attribute_val);
}

int MPI_Attr_put(MPI_Comm comm, int keyval, void *attribute_val)
{
    note_attribute(comm, keyval);
    return TUTTI_NEXT(MPI_Attr_put)(comm, keyval, attribute_val);
}

/* None of MPICH's Fortran bindings sets an attribute through the C function. */
#define ATTRIBUTE_PARAMETERS (MPI_Fint * comm, MPI_Fint * key, void *value, MPI_Fint *ierror)
#define ATTRIBUTE_ARGUMENTS (comm, key, value, ierror)
TUTTI_FORTRAN(comm_set_attr, COMM_SET_ATTR, ATTRIBUTE_PARAMETERS, ATTRIBUTE_ARGUMENTS)
{
    note_attribute(PMPI_Comm_f2c(*comm), *key);
    next(comm, key, value, ierror);
}
#ifndef TUTTI_STANDARD_ABI
TUTTI_SPELLING(mpi_comm_set_attr_, fortran_comm_set_attr, ATTRIBUTE_PARAMETERS, ATTRIBUTE_ARGUMENTS)
TUTTI_SPELLING(mpi_attr_put_, fortran_comm_set_attr, ATTRIBUTE_PARAMETERS, ATTRIBUTE_ARGUMENTS)
#endif

#endif
