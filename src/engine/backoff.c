/* Oversubscription is detected from the duration of sched_yield(), which also covers CPU sets, other jobs, and hosts
 * that are containers on one kernel. In a virtual machine a system call alone can take that long, so the kernel's count
 * of context switches must confirm it. */
#include "engine/backoff.h"

#include "engine/lock.h"
#include "util/base.h"
#include "util/processor.h"

#include <sched.h>
#include <sys/resource.h>

constexpr unsigned POLLS_PER_YIELD = 256;
constexpr unsigned RING_SPIN_COUNT = 1024;
constexpr unsigned YIELDS_PER_NATIVE_POLL = 8;
constexpr int FAST_YIELDS_BEFORE_SPINNING = 16;
constexpr unsigned SLOW_YIELDS_PER_CONFIRMATION = 32;

/* A yield without another runnable process is one system call. Otherwise it also takes two context switches. */
constexpr double CONTEXT_SWITCH_SECONDS = 1.5e-6;

/* Fast yields that remain until polling spins again. Positive while the CPU is considered oversubscribed. */
static int yields_until_spinning;

static double measure_yield(void)
{
    double start_time = tutti_now();
    sched_yield();
    return tutti_now() - start_time;
}

/* Returns whether the thread has lost the CPU since the previous call. Returns true if the kernel does not count that.
 */
static bool check_context_switches(void)
{
    static long known_switch_count;
    struct rusage usage;
    if (getrusage(RUSAGE_THREAD, &usage) != 0) return true;

    long switch_count = usage.ru_nvcsw + usage.ru_nivcsw;
    bool has_switched = switch_count != known_switch_count;
    known_switch_count = switch_count;
    return has_switched || switch_count == 0;
}

/* Called after a slow yield. A daemon can cause one, so it takes two in a row to stop spinning. */
static bool confirm_oversubscription(void)
{
    if (yields_until_spinning == 0)
        return check_context_switches() && measure_yield() > CONTEXT_SWITCH_SECONDS && check_context_switches();

    static unsigned slow_yield_count;
    slow_yield_count++;
    return slow_yield_count % SLOW_YIELDS_PER_CONFIRMATION != 0 || check_context_switches();
}

void tutti_backoff_yield(void)
{
    if (measure_yield() > CONTEXT_SWITCH_SECONDS)
        yields_until_spinning = confirm_oversubscription() ? FAST_YIELDS_BEFORE_SPINNING : 0;
    else if (yields_until_spinning > 0)
        yields_until_spinning--;
}

unsigned tutti_backoff_get_spin_count(void)
{
    return yields_until_spinning > 0 ? 0 : RING_SPIN_COUNT;
}

bool tutti_backoff_wait(unsigned idle_poll_count)
{
    TUTTI_ASSERT_LOCKED();
    if (yields_until_spinning > 0) {
        tutti_backoff_yield();
        return idle_poll_count % YIELDS_PER_NATIVE_POLL == 0;
    }

    if (idle_poll_count % POLLS_PER_YIELD != 0) {
        tutti_processor_pause();
        return false;
    }
    tutti_backoff_yield();
    return true;
}
