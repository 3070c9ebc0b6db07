/* The thread is started at the first function call, and wakes up periodically, so a call costs only two locks. */
#include "coded/runtime/functions/keepalive.h"

#include "coded/runtime/protocol.h"

#include <signal.h>
#include <time.h>

constexpr long INTERVAL_NANOSECONDS = 100'000'000;
constexpr long NANOSECONDS_PER_SECOND = 1'000'000'000;

bool tutti_keepalive_is_supported(void)
{
    int level;
    MPI_Query_thread(&level);
    return level >= MPI_THREAD_SERIALIZED;
}

/* The send is synchronous, so at most one message waits at a root that is not polling. */
static void send_heartbeat(tutti_keepalive *keepalive)
{
    int is_received = false;
    if (MPI_Test(&keepalive->request, &is_received, MPI_STATUS_IGNORE) || !is_received) return;
    if (MPI_Issend(nullptr, 0, MPI_BYTE, 0, TUTTI_TAG_KEEPALIVE, keepalive->comm, &keepalive->request))
        keepalive->request = MPI_REQUEST_NULL;
}

static void *run_thread(void *context)
{
    tutti_keepalive *keepalive = context;
    pthread_mutex_lock(&keepalive->mutex);
    while (!keepalive->should_stop) {
        struct timespec deadline;
        clock_gettime(CLOCK_MONOTONIC, &deadline);
        deadline.tv_nsec += INTERVAL_NANOSECONDS;
        deadline.tv_sec += deadline.tv_nsec / NANOSECONDS_PER_SECOND;
        deadline.tv_nsec %= NANOSECONDS_PER_SECOND;

        pthread_cond_clockwait(&keepalive->stop_condition, &keepalive->mutex, CLOCK_MONOTONIC, &deadline);
        if (keepalive->is_active) send_heartbeat(keepalive);
    }
    pthread_mutex_unlock(&keepalive->mutex);
    return nullptr;
}

/* The thread blocks all signals, which belong to the program. */
static void initialize_keepalive(tutti_keepalive *keepalive)
{
    keepalive->is_initialized = true;
    keepalive->request = MPI_REQUEST_NULL;
    pthread_mutex_init(&keepalive->mutex, nullptr);
    pthread_cond_init(&keepalive->stop_condition, nullptr);
    if (!tutti_keepalive_is_supported()) return;

    sigset_t all_signals, previous_signals;
    sigfillset(&all_signals);
    pthread_sigmask(SIG_SETMASK, &all_signals, &previous_signals);
    keepalive->has_thread = pthread_create(&keepalive->thread, nullptr, run_thread, keepalive) == 0;
    pthread_sigmask(SIG_SETMASK, &previous_signals, nullptr);
}

static void set_flag(tutti_keepalive *keepalive, bool *flag, bool value)
{
    pthread_mutex_lock(&keepalive->mutex);
    *flag = value;
    pthread_mutex_unlock(&keepalive->mutex);
}

void tutti_keepalive_begin(tutti_keepalive *keepalive)
{
    if (!keepalive->is_initialized) initialize_keepalive(keepalive);
    set_flag(keepalive, &keepalive->is_active, true);
}

void tutti_keepalive_end(tutti_keepalive *keepalive)
{
    set_flag(keepalive, &keepalive->is_active, false);
}

void tutti_keepalive_free(tutti_keepalive *keepalive)
{
    if (!keepalive->has_thread) return;

    set_flag(keepalive, &keepalive->should_stop, true);
    pthread_cond_signal(&keepalive->stop_condition);
    pthread_join(keepalive->thread, nullptr);
    if (keepalive->request != MPI_REQUEST_NULL) MPI_Request_free(&keepalive->request);
}
