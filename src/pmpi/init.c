/* The wrappers of MPI_Init. They end the job with one message, before the program's work starts, if a setting is bad or
 * if only some ranks have tutti. After any other failure, the job runs without tutti. */
#include "pmpi/init.h"

#include "comm/context.h"
#include "pmpi/environment.h"
#include "pmpi/watchdog_client.h"
#include "pmpi/wrapper.h"
#include "runtime/finalize_workaround.h"
#include "topology/job_hosts.h"
#include "transport/abort.h"
#include "util/preload_variable.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <tutti/tutti.h>
#include <unistd.h>

constexpr int HANDSHAKE_TAG = 32767;
constexpr double WARNING_SECONDS = 10;
constexpr double DEFAULT_TIMEOUT_SECONDS = 60; /* if the settings are invalid */

#define MISSING_RANK_FORMAT                                                                                            \
    "rank %d shows no sign of tutti%s; every rank must start with 'tutti run', or get tutti's LD_PRELOAD"

static bool is_disabled; /* a tool hid MPI_Init from a threaded program */

static void prepare_init(void)
{
    tutti_watchdog_cancel();
    tutti_preload_variable_remove(); /* a rank's child process is not part of this job */
}

/* Waits for `receive` from the rank `neighbor`, and ends the job after --handshake-seconds. */
static void wait_for_neighbor(MPI_Request *receive, int neighbor)
{
    tutti_settings settings;
    bool has_settings = !tutti_settings_read(&settings, nullptr);
    double timeout_seconds = has_settings ? settings.handshake_seconds : DEFAULT_TIMEOUT_SECONDS;
    double start_time = tutti_now();

    for (bool has_warned = false;;) {
        int is_received;
        PMPI_Test(receive, &is_received, MPI_STATUS_IGNORE);
        if (is_received) return;

        double elapsed_seconds = tutti_now() - start_time;
        if (timeout_seconds > 0 && elapsed_seconds > timeout_seconds)
            tutti_abort_job(EXIT_FAILURE, MISSING_RANK_FORMAT, neighbor, ", so the job ends");
        if (!has_warned && elapsed_seconds > WARNING_SECONDS) {
            fprintf(stderr, "tutti: " MISSING_RANK_FORMAT "\n", neighbor, " yet");
            has_warned = true;
        }
    }
}

/* A dissemination barrier of empty messages. A collective would not be safe: on a rank that lacks tutti, it could match
 * one of the program's. Only the first round, between neighbors in a ring, identifies a missing rank. */
static void run_handshake(void)
{
    int rank, rank_count;
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    PMPI_Comm_size(MPI_COMM_WORLD, &rank_count);

    for (int distance = 1; distance < rank_count; distance *= 2) {
        int source = tutti_modulo(rank - distance, rank_count);
        int destination = (rank + distance) % rank_count;
        MPI_Request receive, send;
        PMPI_Irecv(nullptr, 0, MPI_BYTE, source, HANDSHAKE_TAG, MPI_COMM_WORLD, &receive);
        PMPI_Isend(nullptr, 0, MPI_BYTE, destination, HANDSHAKE_TAG, MPI_COMM_WORLD, &send);

        if (distance == 1) wait_for_neighbor(&receive, source);
        PMPI_Wait(&receive, MPI_STATUS_IGNORE);
        PMPI_Wait(&send, MPI_STATUS_IGNORE);
    }
}

/* Collective, with the same `status` on all ranks. Returns unless that blames a setting or a file that one names. */
static void handle_start_failure(tutti_status status, const tutti_error *error)
{
    bool is_bad_setting = status == TUTTI_INVALID || status == TUTTI_IO;

    int rank;
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) fprintf(stderr, "%s%s\n", is_bad_setting ? "tutti: " : TUTTI_INACTIVE_PREFIX, error->message);
    if (!is_bad_setting) return;

    PMPI_Finalize();
    _exit(EXIT_FAILURE);
}

static void start_or_exit(void)
{
    tutti_error error;
    tutti_finalize_prepare();
    tutti_status status = tutti_start(&error);
    if (status) {
        handle_start_failure(status, &error);
        return;
    }

    const tutti_context *world = tutti_context_get();
    if (!world->settings.hosts && tutti_job_hosts_count(world->vertex_of_rank, world->rank_count) > 1)
        tutti_finalize_guard();
}

/* Returns `error`, the result of the native MPI_Init. */
static int finish_init(int error)
{
    if (error || tutti_current_mode != TUTTI_UNSTARTED) return error; /* one wrapper may lead to another */

    tutti_environment_check_size();
    run_handshake();
    start_or_exit();
    return MPI_SUCCESS;
}

void tutti_start_late(void)
{
    tutti_watchdog_cancel();

    int thread_level;
    PMPI_Query_thread(&thread_level);
    PMPI_Allreduce(MPI_IN_PLACE, &thread_level, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);

    /* Other threads could see the start at different points of their calls on different ranks. */
    if (thread_level == MPI_THREAD_MULTIPLE) {
        tutti_current_mode = TUTTI_IDLE;
        is_disabled = true;
    } else {
        start_or_exit();
    }
}

/* Explains why tutti has not started. If MPI has never started, the watchdog does that. */
[[gnu::destructor]] static void report_missing_init(void)
{
    if (tutti_current_mode != TUTTI_UNSTARTED && !is_disabled) return;

    int is_initialized;
    if (PMPI_Initialized(&is_initialized) || !is_initialized) return;

    tutti_watchdog_cancel();
    if (!tutti_is_first_rank()) return;

    const struct link_map *interceptor = tutti_library_find_by_address(dlsym(RTLD_DEFAULT, "MPI_Init"));
    const char *name = interceptor && *interceptor->l_name ? interceptor->l_name : program_invocation_name;

    tutti_settings settings;
    bool expects_report = !tutti_settings_read(&settings, nullptr) && settings.report;
    fprintf(stderr, "%stutti never saw MPI_Init, because ", tutti_watchdog_get_prefix(expects_report));
    if (strstr(basename(name), "libtutti_"))
        fputs("the program or one of its libraries calls PMPI_Init itself\n", stderr);
    else
        fprintf(stderr, "%s takes that call; preload profilers after tutti, not before it\n", name);
}

static bool is_overlap_enabled(void)
{
    tutti_settings settings;
    return !tutti_settings_read(&settings, nullptr) && settings.overlap;
}

static int init_with_threads(int *argc, char ***argv)
{
    int provided;
    return TUTTI_NEXT(MPI_Init_thread)(argc, argv, MPI_THREAD_MULTIPLE, &provided);
}

// clang-format off
#define INIT_PARAMETERS (MPI_Fint *ierror)
#define INIT_THREAD_PARAMETERS (MPI_Fint *required, MPI_Fint *provided, MPI_Fint *ierror)

TUTTI_DEFINE_C(MPI_Init, INIT, (int *argc, char ***argv), (argc, argv), (void)0)
{
    prepare_init();
    return finish_init(is_overlap_enabled() ? init_with_threads(argc, argv) : TUTTI_NEXT(MPI_Init)(argc, argv));
}

TUTTI_DEFINE_C(MPI_Init_thread, INIT, (int *argc, char ***argv, int required, int *provided),
               (argc, argv, required, provided), (void)0)
{
    prepare_init();
    if (is_overlap_enabled()) required = MPI_THREAD_MULTIPLE;
    return finish_init(TUTTI_NEXT(MPI_Init_thread)(argc, argv, required, provided));
}
// clang-format on

TUTTI_DEFINE_FORTRAN(TUTTI_SPELLINGS, init, INIT, INIT, INIT_PARAMETERS, (ierror), (void)0)
{
    prepare_init();
    if (is_overlap_enabled())
        *ierror = init_with_threads(nullptr, nullptr);
    else
        next(ierror);
    finish_init(*ierror);
}

TUTTI_DEFINE_FORTRAN(TUTTI_SPELLINGS, init_thread, INIT_THREAD, INIT, INIT_THREAD_PARAMETERS,
                     (required, provided, ierror), (void)0)
{
    prepare_init();
    MPI_Fint multiple = MPI_THREAD_MULTIPLE;
    next(is_overlap_enabled() ? &multiple : required, provided, ierror);
    finish_init(*ierror);
}
