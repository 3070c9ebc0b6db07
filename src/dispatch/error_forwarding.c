/* The proxy handler, and the list of failures that no wait has reported yet. */
#include "dispatch/error_forwarding.h"

#include "comm/context.h"
#include "dispatch/error.h"
#include "engine/operation.h"
#include "transport/quirks.h"

#include <pthread.h>

typedef struct failure {
    struct failure *next;
    tutti_comm_state *comm;
    tutti_collective collective;
    tutti_form form;
} failure;

constexpr int MAX_REPORTING_COMM_COUNT = 3;

int tutti_handled_error;
bool tutti_waits_are_wrapped;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static failure *failures; /* the oldest first */
static MPI_Errhandler proxy_handler = MPI_ERRHANDLER_NULL, original_handlers[MAX_REPORTING_COMM_COUNT];
static atomic_bool is_proxy_installed;

/* Returns whether error handlers run with the native MPI's lock held. */
static bool are_handlers_locked(void)
{
    return !tutti_quirks_get()->is_open_mpi;
}

/* Returns how many communicators may report a failed wait. */
static int count_reporting_comms(void)
{
    return tutti_quirks_get()->is_open_mpi ? 1 : MAX_REPORTING_COMM_COUNT;
}

static MPI_Comm get_reporting_comm(int index)
{
    MPI_Comm comms[] = {tutti_context_get()->channel, MPI_COMM_WORLD, MPI_COMM_SELF};
    return comms[index];
}

static bool has_handler(MPI_Comm comm, MPI_Errhandler expected)
{
    MPI_Errhandler handler;
    PMPI_Comm_get_errhandler(comm, &handler);
    bool is_equal = handler == expected;
    PMPI_Errhandler_free(&handler);
    return is_equal;
}

static bool has_threads(void)
{
    int level;
    PMPI_Query_thread(&level);
    return level == MPI_THREAD_MULTIPLE;
}

/* A handler that the program has set meanwhile stays. */
static void restore_handlers(void)
{
    for (int i = 0; is_proxy_installed && i < count_reporting_comms(); i++) {
        MPI_Comm comm = get_reporting_comm(i);
        if (has_handler(comm, proxy_handler)) PMPI_Comm_set_errhandler(comm, original_handlers[i]);
        PMPI_Errhandler_free(&original_handlers[i]);
    }
    is_proxy_installed = false;
}

static void handle_error(MPI_Comm *comm, int *mpi_error, ...);

/* Without wrappers, a proxy could not report the error with threads, and would make MPICH 5 return success to a program
 * that expects errors to be returned. */
static bool can_use_proxy(const failure *oldest)
{
    if (!are_handlers_locked() || tutti_waits_are_wrapped) return true;
    if (has_threads()) return false;

    MPI_Comm comm = oldest->comm->comm;
    return comm == MPI_COMM_NULL || !has_handler(comm, tutti_quirks_get()->errors_return);
}

static void install_proxy(void)
{
    if (is_proxy_installed || !failures || !can_use_proxy(failures)) return;

    if (are_handlers_locked() && has_threads()) proxy_handler = tutti_quirks_get()->errors_return;
    if (proxy_handler == MPI_ERRHANDLER_NULL) PMPI_Comm_create_errhandler(handle_error, &proxy_handler);
    for (int i = 0; i < count_reporting_comms(); i++) {
        PMPI_Comm_get_errhandler(get_reporting_comm(i), &original_handlers[i]);
        PMPI_Comm_set_errhandler(get_reporting_comm(i), proxy_handler);
    }
    is_proxy_installed = true;
}

static void free_failures(failure *list)
{
    for (failure *next; list; list = next) {
        next = list->next;
        tutti_comm_state_release(list->comm);
        free(list);
    }
}

/* The native MPI does not say which request has failed, so it is taken to be the oldest, or for an array all of them.
 * Returns nullptr if `mpi_error` is not from one of tutti's requests. */
static failure *remove_reported_failures(int mpi_error)
{
    int error_class;
    PMPI_Error_class(mpi_error, &error_class);
    failure *reported = failures;
    if (!reported || (error_class != MPI_ERR_TRUNCATE && error_class != MPI_ERR_IN_STATUS)) return nullptr;

    failures = nullptr;
    if (error_class == MPI_ERR_TRUNCATE) {
        failures = reported->next;
        reported->next = nullptr;
    }
    return reported;
}

/* The world's handler stands in for that of a communicator that has been freed. */
static void report_error(MPI_Comm comm, int mpi_error)
{
    pthread_mutex_lock(&lock);
    failure *reported = remove_reported_failures(mpi_error);
    restore_handlers();
    pthread_mutex_unlock(&lock);

    MPI_Comm target = reported ? reported->comm->comm : comm;
    if (target == MPI_COMM_NULL) target = MPI_COMM_WORLD;
    if (reported)
        tutti_error_raise(target, mpi_error, reported->collective, reported->form);
    else
        PMPI_Comm_call_errhandler(target, mpi_error);
    free_failures(reported);

    pthread_mutex_lock(&lock);
    install_proxy();
    pthread_mutex_unlock(&lock);
}

static void handle_error(MPI_Comm *comm, int *mpi_error, ...)
{
    if (are_handlers_locked()) tutti_handled_error = *mpi_error;
    report_error(*comm, *mpi_error);
}

void tutti_failure_forward(int mpi_error)
{
    if (is_proxy_installed && proxy_handler == tutti_quirks_get()->errors_return)
        report_error(MPI_COMM_WORLD, mpi_error);
}

/* An operation stops counting as pending only after its failure is expected. */
bool tutti_failure_is_possible(void)
{
    return (tutti_async_operation_count > 0 || is_proxy_installed) && has_threads();
}

void tutti_failure_expect(tutti_comm_state *comm, tutti_collective collective, tutti_form form)
{
    failure *added = malloc(sizeof *added);
    if (!added) return;
    *added = (failure){.comm = comm, .collective = collective, .form = form};
    comm->reference_count++;

    pthread_mutex_lock(&lock);
    failure **link = &failures;
    while (*link) link = &(*link)->next;
    *link = added;
    install_proxy();
    pthread_mutex_unlock(&lock);
}

void tutti_failures_end(void)
{
    restore_handlers();
    free_failures(failures);
    failures = nullptr;
    if (proxy_handler != MPI_ERRHANDLER_NULL && proxy_handler != tutti_quirks_get()->errors_return)
        PMPI_Errhandler_free(&proxy_handler);
}
