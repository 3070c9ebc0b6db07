/* The rank with the earliest resume time runs next. The C library's clock, yield and count of context switches are
 * replaced by simulated ones. */
#include "simulator/scheduler.h"

#include <math.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

constexpr size_t STACK_BYTES = 256 << 10;
constexpr double HANG_SECONDS = 60;

/* The minimum makes every yield look like a context switch, so that tutti yields instead of spinning. */
constexpr double MIN_IDLE_SECONDS = 4e-6;
constexpr double MAX_IDLE_SECONDS = 20e-3;

typedef struct {
    ucontext_t context;
    double idle_seconds;
    bool is_idle;
} coroutine;

int sim_rank_count;
int sim_rank = -1;
double sim_time = 1;
tutti_random sim_random;

static coroutine coroutines[SIM_MAX_RANKS];
static double resume_times[SIM_MAX_RANKS]; /* INFINITY once the rank has returned */
static ucontext_t scheduler_context;
static double last_progress_time = 1;
static long switch_count;
static void (*rank_body)(void);

void sim_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "rank %d at %.6f s: ", sim_rank, sim_time);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    _exit(EXIT_FAILURE);
}

void *sim_allocate(size_t count, size_t item_bytes)
{
    void *memory = calloc(MAX(count, 1), MAX(item_bytes, 1));
    if (!memory) sim_fail("out of memory");
    return memory;
}

static void suspend(double seconds, bool is_idle)
{
    coroutine *current = &coroutines[sim_rank];
    current->is_idle = is_idle;
    switch_count++;
    resume_times[sim_rank] = sim_time + seconds;
    swapcontext(&current->context, &scheduler_context);
}

void sim_compute(double seconds)
{
    suspend(seconds, false);
}

void sim_idle(void)
{
    double *seconds = &coroutines[sim_rank].idle_seconds;
    *seconds = MIN(MAX(2 * *seconds, MIN_IDLE_SECONDS), MAX_IDLE_SECONDS);
    suspend(*seconds * (1 + tutti_random_unit(&sim_random)), true);
}

void sim_wake(int rank, double time)
{
    if (!coroutines[rank].is_idle) return;
    resume_times[rank] = MIN(resume_times[rank], MAX(time, sim_time + MIN_IDLE_SECONDS));
}

void sim_note_progress(void)
{
    coroutines[sim_rank].idle_seconds = 0;
    last_progress_time = sim_time;
}

static void run_body(void)
{
    rank_body();
    coroutines[sim_rank].is_idle = false;
    resume_times[sim_rank] = INFINITY;
}

static void create_coroutine(int rank)
{
    ucontext_t *context = &coroutines[rank].context;
    getcontext(context);
    context->uc_stack = (stack_t){.ss_sp = sim_allocate(1, STACK_BYTES), .ss_size = STACK_BYTES};
    context->uc_link = &scheduler_context;
    makecontext(context, run_body, 0);
    resume_times[rank] = sim_time;
}

void sim_run_ranks(void (*body)(void))
{
    rank_body = body;
    for (int rank = 0; rank < sim_rank_count; rank++) create_coroutine(rank);

    for (;;) {
        sim_rank = 0;
        for (int rank = 1; rank < sim_rank_count; rank++)
            if (resume_times[rank] < resume_times[sim_rank]) sim_rank = rank;
        if (isinf(resume_times[sim_rank])) break;

        sim_time = MAX(sim_time, resume_times[sim_rank]);
        if (sim_time > last_progress_time + HANG_SECONDS) sim_fail("no call has completed for %g s", HANG_SECONDS);
        swapcontext(&scheduler_context, &coroutines[sim_rank].context);
    }
    sim_rank = -1;
}

static struct timespec read_clock(double offset_seconds)
{
    sim_time += 20e-9;
    double seconds = sim_time + offset_seconds;
    return (struct timespec){(time_t)seconds, (long)((seconds - floor(seconds)) * 1e9)};
}

/* Each rank's clock has another origin. */
int clock_gettime(clockid_t, struct timespec *time) // NOLINT(readability-inconsistent-declaration-parameter-name)
{
    *time = read_clock(100 * (sim_rank + 1));
    return 0;
}

/* The mock driver's clock, which is the same on all ranks. */
int timespec_get(struct timespec *time, int base) // NOLINT(readability-inconsistent-declaration-parameter-name)
{
    *time = read_clock(0);
    return base;
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int getrusage(__rusage_who_t, struct rusage *usage)
{
    *usage = (struct rusage){.ru_nivcsw = switch_count};
    return 0;
}

int sched_yield(void)
{
    if (sim_rank >= 0) sim_idle();
    return 0;
}
