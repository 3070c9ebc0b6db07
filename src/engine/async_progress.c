/* The hook gives the progress that MPI demands. The thread adds progress while the program computes. */
#include "engine/async_progress.h"

#include "engine/operation.h"
#include "transport/progress_hook.h"
#include "util/log.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <time.h>

/* The thread shares a CPU with the program, so after each poll without progress it sleeps for a longer interval. */
constexpr long MIN_SLEEP_NANOSECONDS = 20'000;
constexpr long MAX_SLEEP_NANOSECONDS = 320'000;

static tutti_progress_capabilities capabilities;
static pthread_t thread;
static bool has_thread;
static sem_t wakeup_semaphore;
static atomic_bool is_blocked, is_stopping;

/* Set if an operation was added since the thread's last poll. The thread then does not block on the semaphore, because
 * waking it would cost the program a system call. */
static atomic_bool has_new_operation;

static bool try_poll(bool from_hook)
{
    if (!tutti_lock_try_acquire_uncontended()) return false;

    bool made_progress = tutti_engine_poll(from_hook);
    tutti_lock_release();
    return made_progress;
}

static bool on_hook(void)
{
    if (tutti_async_operation_count > 0) try_poll(true);
    return tutti_async_operation_count > 0;
}

/* Whoever clears `is_blocked` posts the semaphore, unless that is the thread itself. */
static void block_until_needed(void)
{
    is_blocked = true;
    bool is_needed = tutti_async_operation_count > 0 || is_stopping;
    if (is_needed && atomic_exchange(&is_blocked, false)) return;

    while (sem_wait(&wakeup_semaphore) != 0) continue;
}

static void *run_thread([[maybe_unused]] void *argument)
{
    long sleep_nanoseconds = MIN_SLEEP_NANOSECONDS;
    while (!is_stopping) {
        bool had_new_operation = atomic_exchange(&has_new_operation, false);
        if (!had_new_operation && tutti_async_operation_count == 0) {
            block_until_needed();
            sleep_nanoseconds = MIN_SLEEP_NANOSECONDS;
        }

        if (try_poll(false)) {
            sleep_nanoseconds = MIN_SLEEP_NANOSECONDS;
        } else {
            nanosleep(&(struct timespec){.tv_nsec = sleep_nanoseconds}, nullptr);
            sleep_nanoseconds = MIN(sleep_nanoseconds + sleep_nanoseconds / 4, MAX_SLEEP_NANOSECONDS);
        }
    }
    return nullptr;
}

/* The thread blocks all signals, so that they reach the program's own threads. */
static bool create_thread(void)
{
    if (sem_init(&wakeup_semaphore, false, 0) != 0) return false;

    sigset_t all_signals, previous_mask;
    sigfillset(&all_signals);
    pthread_sigmask(SIG_SETMASK, &all_signals, &previous_mask);
    bool is_created = pthread_create(&thread, nullptr, run_thread, nullptr) == 0;
    pthread_sigmask(SIG_SETMASK, &previous_mask, nullptr);

    if (is_created)
        pthread_setname_np(thread, "tutti-progress");
    else
        TUTTI_LOG(WARNING, "cannot create the progress thread");
    return is_created;
}

static void wake_thread(void)
{
    if (is_blocked && atomic_exchange(&is_blocked, false)) sem_post(&wakeup_semaphore);
}

tutti_progress_capabilities tutti_async_progress_start(void)
{
    int thread_level;
    PMPI_Query_thread(&thread_level);
    capabilities.hook = tutti_hook_open(on_hook, thread_level);
    capabilities.thread = thread_level == MPI_THREAD_MULTIPLE;
    return capabilities;
}

bool tutti_async_progress_wake(void)
{
    TUTTI_ASSERT_LOCKED();
    tutti_hook_arm();
    if (capabilities.thread && !has_thread) has_thread = create_thread();

    atomic_store_explicit(&has_new_operation, true, memory_order_relaxed);
    if (has_thread) wake_thread();
    return capabilities.hook || has_thread || !capabilities.thread;
}

bool tutti_async_progress_needs_polling(void)
{
    return !capabilities.hook && !capabilities.thread;
}

bool tutti_async_progress_poll(void)
{
    if (tutti_async_operation_count == 0 || !tutti_async_progress_needs_polling()) return false;
    if (!tutti_lock_try_acquire_uncontended()) return false;

    tutti_engine_poll(false);
    tutti_lock_release();
    return tutti_async_operation_count > 0;
}

void tutti_async_progress_stop_thread(void)
{
    if (!has_thread) return;

    is_stopping = true;
    wake_thread();
    pthread_join(thread, nullptr);
    sem_destroy(&wakeup_semaphore);
    has_thread = false;
    is_stopping = false;
}

void tutti_async_progress_end(void)
{
    tutti_hook_close();
    tutti_async_progress_stop_thread();
}
