/* Starts the report, writes checkpoints during the run, and merges all ranks' measurements at its end. */
#include "report/report.h"

#include "autotune/tuning_cache.h"
#include "report/monitor_client.h"
#include "report/processor_sharing.h"
#include "report/regions.h"
#include "report/snapshot.h"
#include "util/atomic_file.h"
#include "util/fp_environment.h"
#include "util/text.h"

#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

tutti_traffic_report tutti_report_traffic;

static tutti_layout world_layout;
static char *output_path;         /* on rank 0, or null for standard error; absolute, since the program may chdir */
static tutti_job_description job; /* on rank 0 */

static tutti_checkpoint_file checkpoint; /* the path is empty if there are no checkpoints */
static _Atomic double next_checkpoint_time = INFINITY;
static pthread_mutex_t checkpoint_lock = PTHREAD_MUTEX_INITIALIZER;

tutti_status tutti_report_start(const tutti_context *world, tutti_error *error)
{
    if (!tutti_call_statistics_start() || !tutti_times_create(world->rank_count)) return tutti_fail_memory(error);
    if (world->rank != 0 || !strcmp(world->settings.report, "-")) return TUTTI_OK;
    return tutti_output_check_writable(world->settings.report, &output_path, error);
}

/* Leaves the program's command line in `job.command`. One that does not fit ends with "...". */
static void read_command(void)
{
    static const char ELLIPSIS[] = " ...";
    FILE *arguments = fopen("/proc/self/cmdline", "re");
    FILE *out = fmemopen(job.command, sizeof job.command - sizeof ELLIPSIS, "w");
    char *argument = nullptr;
    size_t capacity = 0;
    for (int i = 0; arguments && out && getdelim(&argument, &capacity, 0, arguments) > 0; i++) {
        if (i > 0) fputc(' ', out);
        tutti_text_quote(out, argument);
    }

    free(argument);
    if (arguments) fclose(arguments);
    if (out) fclose(out);

    size_t length = strlen(job.command);
    if (length == 0) snprintf(job.command, sizeof job.command, "PROGRAM");
    if (length + 1 >= sizeof job.command - sizeof ELLIPSIS) memcpy(job.command + length, ELLIPSIS, sizeof ELLIPSIS);
}

static void describe_job(const tutti_context *world)
{
    job = (tutti_job_description){.rank_count = world->rank_count,
                                  .is_launched = world->settings.learn,
                                  .covers_all_calls = tutti_times_has_wrappers()};
    read_command();
    if (!world_layout.node) return;

    tutti_link path = tutti_layout_get_path(&world_layout, 0, world_layout.host_count - 1);
    job.collective_latency = (path.latency + path.overhead) * ceil(log2(world->rank_count));
    job.collective_rate = path.rate;
    job.ranks_per_cpu = world_layout.ranks_per_cpu;
}

/* The checkpoint lies beside the report's file. Without such a file it lies in the working directory, and only if a
 * monitor will remove it after a crash. */
static bool create_checkpoint_file(void)
{
    struct stat file_status;
    bool has_regular_file = output_path && (stat(output_path, &file_status) || S_ISREG(file_status.st_mode));
    char directory[PATH_MAX / 2];
    int length = PATH_MAX;
    if (has_regular_file)
        length = snprintf(checkpoint.path, PATH_MAX, "%s" TUTTI_CHECKPOINT_SUFFIX, output_path);
    else if (tutti_report_monitor_exists() && getcwd(directory, sizeof directory))
        length = snprintf(checkpoint.path, PATH_MAX, "%s/tutti-report-%lx-%d" TUTTI_CHECKPOINT_SUFFIX, directory,
                          (unsigned long)time(nullptr), getpid());
    if (length >= PATH_MAX || !tutti_checkpoint_create(&checkpoint, &job)) return false;

    tutti_report_monitor_set_paths(checkpoint.path, has_regular_file ? output_path : "");
    return true;
}

/* The interval grows with the run, so a day takes about 100 checkpoints. It also bounds the load on the file system,
 * and this rank's time in writing. */
static void schedule_checkpoint(double write_seconds)
{
    constexpr double MIN_SECONDS = 0.1;
    constexpr double RUN_FRACTION = 0.125;
    constexpr double MAX_WRITES_PER_SECOND = 500;
    constexpr double MAX_WRITE_FRACTION = 0.005;
    double seconds = MAX(MIN_SECONDS, RUN_FRACTION * tutti_times_get_run_seconds());
    seconds = MAX(seconds, tutti_context_get()->rank_count / MAX_WRITES_PER_SECOND);
    seconds = MAX(seconds, write_seconds / MAX_WRITE_FRACTION);
    next_checkpoint_time = tutti_now() + seconds;
}

void tutti_report_begin_run(void)
{
    const tutti_context *world = tutti_context_get();
    if (tutti_comm_create_layout(MPI_COMM_WORLD, &world_layout, nullptr)) world_layout = (tutti_layout){};

    if (world->rank == 0) {
        MPI_Comm parent;
        PMPI_Comm_get_parent(&parent); /* a spawned job would replace its parent's checkpoint */
        describe_job(world);
        if (!job.covers_all_calls || parent != MPI_COMM_NULL || !create_checkpoint_file()) *checkpoint.path = 0;
    }
    PMPI_Bcast(&checkpoint, sizeof checkpoint, MPI_BYTE, 0, world->channel);

    PMPI_Barrier(world->channel); /* aligns the ranks' time slices */
    tutti_processor_sharing_start();
    tutti_times_start();
    if (*checkpoint.path) schedule_checkpoint(0);
}

/* Returns this rank's snapshot, for free(), or null if memory runs out. */
static tutti_report_snapshot *create_snapshot(double job_seconds)
{
    tutti_report_snapshot *snapshot = world_layout.node ? tutti_allocate(1, sizeof *snapshot) : nullptr;
    if (snapshot && tutti_snapshot_take(snapshot, &world_layout, job_seconds)) return snapshot;

    free(snapshot);
    return nullptr;
}

static void write_checkpoint(void)
{
    if (!tutti_times_is_running() || !*checkpoint.path || pthread_mutex_trylock(&checkpoint_lock)) return;

    TUTTI_USE_DEFAULT_FP_ENVIRONMENT();
    int program_errno = errno;
    double start_time = tutti_now();
    tutti_report_snapshot *snapshot = create_snapshot(0);
    if (snapshot) tutti_checkpoint_write(&checkpoint, tutti_context_get()->rank, snapshot);
    free(snapshot);

    schedule_checkpoint(tutti_now() - start_time);
    errno = program_errno;
    pthread_mutex_unlock(&checkpoint_lock);
}

double tutti_report_begin_call(void)
{
    double now = tutti_now();
    tutti_processor_sharing_enter_mpi(now);
    return now;
}

void tutti_report_add_call(const tutti_timed_call *call)
{
    tutti_times_add_call(call);
    if (call->end_time >= atomic_load_explicit(&next_checkpoint_time, memory_order_relaxed)) write_checkpoint();
    tutti_processor_sharing_leave_mpi(call->end_time);
}

void tutti_report_control(int level, const void *argument)
{
    constexpr int FLUSH_LEVEL = 2;
    if (level == FLUSH_LEVEL)
        write_checkpoint();
    else if (tutti_times_is_running())
        tutti_regions_control(level, argument);
}

/* An MPI_User_function. */
static void merge_profiles(void *input, void *output, int *count, MPI_Datatype *)
{
    for (int i = 0; i < *count; i++)
        tutti_job_profile_merge((tutti_job_profile *)output + i, (tutti_job_profile *)input + i);
}

/* Collective. `summary` is null except on rank 0. */
static void merge_snapshots(const tutti_report_snapshot *snapshot, tutti_summary *summary, MPI_Comm comm)
{
    MPI_Datatype profile_type;
    MPI_Op merge;
    PMPI_Type_contiguous(sizeof snapshot->profile, MPI_BYTE, &profile_type);
    PMPI_Type_commit(&profile_type);
    PMPI_Op_create(merge_profiles, true, &merge);
    PMPI_Reduce(&snapshot->profile, summary ? &summary->profile : nullptr, 1, profile_type, merge, 0, comm);
    PMPI_Op_free(&merge);
    PMPI_Type_free(&profile_type);

    PMPI_Gather(&snapshot->totals, sizeof snapshot->totals, MPI_BYTE, summary ? summary->ranks : nullptr,
                sizeof snapshot->totals, MPI_BYTE, 0, comm);
}

static void add_trials(tutti_summary *summary)
{
    const tutti_tuning_results *results = tutti_tuning_results_get();
    summary->trial_call_count = results->trial_call_count;
    summary->trial_lost_seconds = results->lost_seconds;
    summary->trials = tutti_allocate(results->count, sizeof *summary->trials);

    for (size_t i = 0; summary->trials && i < results->count; i++) {
        const tutti_tuning_result *result = &results->items[i];
        summary->trials[summary->trial_count++] = (tutti_trial_outcome){
            .collective = tutti_collectives[result->collective].name,
            .predicted = result->model_choice.text,
            .winner = result->record.winner.text,
            .bytes = result->bytes,
            .segment_bytes = result->record.segment_bytes,
            .rank_count = result->rank_count,
            .is_changed = result->is_changed,
            .speedup = result->gain,
        };
    }
}

/* On rank 0. If the file cannot be written, the report goes to standard error. */
static void write_summary(tutti_summary *summary, const tutti_context *world)
{
    summary->traffic = tutti_report_traffic;
    tutti_report_traffic = (tutti_traffic_report){};
    summary->gpu_fallback = tutti_gpu_describe_fallback(world->gpu.fallback);
    add_trials(summary);
    tutti_summary_analyze(summary);
    tutti_report_monitor_resolve_sites(summary);

    tutti_error error;
    if (!tutti_summary_write(summary, output_path, stderr, &error) || !output_path) return;
    fprintf(stderr, "tutti: %s\n", error.message);
    tutti_summary_write(summary, nullptr, stderr, nullptr);
}

static void free_report(const tutti_context *world)
{
    if (world->rank == 0 && *checkpoint.path) {
        unlink(checkpoint.path);
        tutti_report_monitor_set_paths("", "");
    }

    tutti_times_free();
    tutti_call_statistics_end();
    tutti_layout_free(&world_layout);
    free(output_path);
    output_path = nullptr;
}

void tutti_report_write(void)
{
    const tutti_context *world = tutti_context_get();
    double job_seconds = tutti_times_stop();
    PMPI_Allreduce(MPI_IN_PLACE, &job_seconds, 1, MPI_DOUBLE, MPI_MAX, world->channel);

    tutti_report_snapshot *snapshot = create_snapshot(job_seconds);
    tutti_summary *summary = world->rank == 0 ? tutti_summary_create(&job) : nullptr;
    bool is_allocated = snapshot && (summary || world->rank != 0);
    if (tutti_status_agree(world->channel, is_allocated ? TUTTI_OK : TUTTI_NO_MEMORY, nullptr) || !is_allocated) {
        if (world->rank == 0) fputs("tutti: no report: out of memory\n", stderr);
    } else {
        merge_snapshots(snapshot, summary, world->channel);
        if (summary) write_summary(summary, world);
    }

    free(snapshot);
    tutti_summary_free(summary);
    free_report(world);
}
