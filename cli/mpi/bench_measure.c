/* Timing the cases within a time budget. Ranks share no clock, so each times its call after a barrier, and the call's
 * time is the maximum over ranks. The native MPI and tutti alternate, so that noise affects both equally. */
#include "comm/comm_state.h"
#include "comm/context.h"
#include "mpi/bench_buffers.h"

#include <stdlib.h>
#include <unistd.h>

constexpr int MAX_REPETITIONS = 52; /* including the warm-up */
constexpr double MEMORY_RATE = 2e9; /* approximate bytes per second at which buffers are filled and checked */

/* The slowdown of a case is the time of one repetition, with both libraries, divided by the minimum possible time. */
constexpr double INITIAL_SLOWDOWN = 5;
constexpr double MAX_SLOWDOWN = 16;

typedef struct {
    double deadline;
    double max_buffer_bytes;
    double slowdown[TUTTI_COLLECTIVE_COUNT]; /* measured at the collective's previous size */
} bench_budget;

static double reduce_max(double value)
{
    PMPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return value;
}

/* Collective. Returns rank 0's value, so that all ranks make the same decisions. */
static double get_remaining_seconds(const bench_budget *budget)
{
    double remaining_seconds = budget->deadline - tutti_now();
    PMPI_Bcast(&remaining_seconds, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    return remaining_seconds;
}

static double time_call(tutti_bench_buffers *buffers, tutti_bench_case *bench_case, tutti_bench_library library)
{
    tutti_bench_buffers_fill(buffers);
    PMPI_Barrier(MPI_COMM_WORLD);

    double start_time = tutti_now();
    tutti_dispatch_reason reason = tutti_bench_call_collective(buffers, library);
    /* The reduction also keeps this rank's verification from overlapping a slower rank's call. */
    double seconds = reduce_max(tutti_now() - start_time);

    if (!tutti_bench_buffers_verify(buffers)) bench_case->has_wrong_values[library] = true;
    if (library == TUTTI_BENCH_TUTTI) bench_case->reason = reason;
    return seconds;
}

static int compare_doubles(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* Sorts `samples`. */
static double compute_median(double *samples, int count)
{
    qsort(samples, count, sizeof *samples, compare_doubles);
    return (samples[(count - 1) / 2] + samples[count / 2]) / 2;
}

/* Repeats the case while another repetition would leave more than `reserved_seconds` of the budget, and returns the
 * duration of the last one. The first repetition opens connections and builds plans, so it counts only if it is the
 * only one. */
static double run_repetitions(tutti_bench_buffers *buffers, tutti_bench_case *bench_case, const bench_budget *budget,
                              double remaining_seconds, double reserved_seconds)
{
    double samples[TUTTI_BENCH_LIBRARY_COUNT][MAX_REPETITIONS];
    double repetition_seconds = 0;
    int count = 0;
    while (count < MAX_REPETITIONS) {
        for (int i = 0; i < TUTTI_BENCH_LIBRARY_COUNT; i++) {
            tutti_bench_library library = (i + count) % TUTTI_BENCH_LIBRARY_COUNT;
            samples[library][count] = time_call(buffers, bench_case, library);
        }
        count++;

        repetition_seconds = remaining_seconds - get_remaining_seconds(budget);
        remaining_seconds -= repetition_seconds;
        bool next_fits = remaining_seconds - repetition_seconds > reserved_seconds;
        bool was_cheap_warm_up = count == 1 && repetition_seconds < remaining_seconds / 8;
        if (!next_fits && !was_cheap_warm_up) break;
    }

    int warm_up_count = count > 1 ? 1 : 0;
    bench_case->repetition_count = count - warm_up_count;
    for (int library = 0; library < TUTTI_BENCH_LIBRARY_COUNT; library++) {
        bench_case->seconds[library] = compute_median(samples[library] + warm_up_count, bench_case->repetition_count);
        bench_case->has_wrong_values[library] = reduce_max(bench_case->has_wrong_values[library]) > 0;
    }
    return repetition_seconds;
}

/* Returns null if the case can run. */
static const char *find_skip_reason(tutti_collective collective, const bench_budget *budget, double buffer_bytes,
                                    double min_seconds, double remaining_seconds)
{
    if (buffer_bytes > budget->max_buffer_bytes) return "it would need too much memory";
    if (collective == TUTTI_ALLTOALLW && 1.5 * buffer_bytes > INT_MAX) return "its displacements would not fit an int";
    if (min_seconds * budget->slowdown[collective] > remaining_seconds / 2)
        return "it would take too long; raise --seconds";
    return nullptr;
}

static tutti_status measure_case(tutti_bench_case *bench_case, bench_budget *budget, int remaining_case_count,
                                 tutti_error *error)
{
    tutti_collective collective = bench_case->collective;
    const tutti_layout *layout = &tutti_comm_state_get(MPI_COMM_WORLD)->group->layout;
    tutti_problem problem = {collective, layout, .bytes = bench_case->bytes, .element_bytes = 1};
    tutti_status status = tutti_bench_compute_lower_bound(&problem, &bench_case->lower_bound_seconds, error);
    status = tutti_status_agree(MPI_COMM_WORLD, status, error);
    if (status) return status;

    int block_count = tutti_problem_get_traits(&problem)->shape == TUTTI_VECTOR ? 1 : layout->rank_count;
    double buffer_bytes = (double)bench_case->bytes * block_count;
    double min_seconds = bench_case->lower_bound_seconds + buffer_bytes / MEMORY_RATE;
    double remaining_seconds = get_remaining_seconds(budget);
    bench_case->skip_reason = find_skip_reason(collective, budget, buffer_bytes, min_seconds, remaining_seconds);
    if (bench_case->skip_reason) return TUTTI_OK;

    tutti_bench_buffers buffers;
    status = tutti_bench_buffers_create(&buffers, &problem, tutti_context_get()->rank, bench_case->is_on_device, error);
    status = tutti_status_agree(MPI_COMM_WORLD, status, error);
    if (!status) {
        /* Half of an equal share, because later cases are larger. */
        double case_seconds = remaining_seconds / remaining_case_count / 2;
        double repetition_seconds =
            run_repetitions(&buffers, bench_case, budget, remaining_seconds, remaining_seconds - case_seconds);
        budget->slowdown[collective] = MIN(repetition_seconds / min_seconds, MAX_SLOWDOWN);
    }

    tutti_bench_buffers_free(&buffers);
    return status;
}

/* Collective. The two buffers of all ranks of a host may take a quarter of its memory. The limit of 8 GiB keeps the
 * counts of variable blocks within an int. */
static double compute_max_buffer_bytes(void)
{
    const tutti_layout *layout = &tutti_comm_state_get(MPI_COMM_WORLD)->group->layout;
    int local_rank_count = tutti_layout_count_ranks(layout, layout->host_of[tutti_context_get()->rank]);
    double memory_bytes = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);

    double max_bytes = MIN(memory_bytes / 8 / local_rank_count, 0x1p33);
    PMPI_Allreduce(MPI_IN_PLACE, &max_bytes, 1, MPI_DOUBLE, MPI_MIN, MPI_COMM_WORLD);
    return max_bytes;
}

tutti_status tutti_bench_measure(tutti_bench_case *cases, int count, double deadline, tutti_error *error)
{
    bench_budget budget = {.deadline = deadline, .max_buffer_bytes = compute_max_buffer_bytes()};
    for (int i = 0; i < TUTTI_COLLECTIVE_COUNT; i++) budget.slowdown[i] = INITIAL_SLOWDOWN;

    tutti_status status = TUTTI_OK;
    for (int i = 0; !status && i < count; i++) status = measure_case(&cases[i], &budget, count - i, error);
    return status;
}
