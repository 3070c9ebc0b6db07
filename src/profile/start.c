/* The start of recording after MPI_Init, and its end within MPI_Finalize. */
#include "profile/observer.h"
#include "profile/record.h"
#include "profile/traffic_summary.h"
#include "report/report_times.h"
#include "topology/job_hosts.h"
#include "topology/launcher_cache.h"
#include "transport/abort.h"
#include "util/atomic_file.h"
#include "util/fp_environment.h"

#include <stdlib.h>

static char *recording_path; /* on rank 0; absolute, because the program may change its working directory */
static double start_time;

static void output_traffic(const tutti_context *world, MPI_Comm comm, double run_seconds)
{
    const tutti_settings *settings = &world->settings;
    tutti_error error;
    if (settings->record && tutti_record_write(world, comm, recording_path, &error))
        fprintf(stderr, "tutti: the traffic was not recorded: %s\n", error.message);
    if (!settings->learn && !settings->report) return;

    bool has_several_hosts = tutti_job_hosts_count(world->vertex_of_rank, world->rank_count) > 1;
    if (settings->learn && has_several_hosts) tutti_traffic_summary_save(world, comm, run_seconds);
    if (settings->report) tutti_traffic_summary_report(world, comm);
}

/* MPI_Finalize runs this after the callbacks that the program has set on MPI_COMM_SELF, so their traffic counts. */
static int finish_recording(MPI_Comm, int, void *context, void *)
{
    TUTTI_USE_DEFAULT_FP_ENVIRONMENT();
    const tutti_context *world = context;
    double run_seconds = tutti_now() - start_time;
    tutti_times_stop();

    MPI_Comm comm;
    if (PMPI_Comm_split(world->channel, 0, world->rank, &comm) == MPI_SUCCESS) {
        output_traffic(world, comm, run_seconds);
        PMPI_Comm_free(&comm);
    } else if (recording_path) {
        fputs("tutti: the traffic was not recorded: MPI has no communicator left\n", stderr);
    }

    tutti_record_end();
    free(recording_path);
    return MPI_SUCCESS;
}

static void save_measured_network(const tutti_context *world, int host_count)
{
    TUTTI_USE_DEFAULT_FP_ENVIRONMENT();
    if (world->rank == 0 && world->is_measured)
        tutti_launcher_cache_save(&world->cluster, host_count, world->settings.aliases);
}

static bool is_spawned(void)
{
    MPI_Comm parent;
    PMPI_Comm_get_parent(&parent);
    return parent != MPI_COMM_NULL;
}

void tutti_recording_start(void)
{
    const tutti_context *world = tutti_context_get();
    if (!world || tutti_peer_traffic) return; /* one wrapper of MPI_Init may lead to another */

    const tutti_settings *settings = &world->settings;
    int host_count = tutti_job_hosts_count(world->vertex_of_rank, world->rank_count);
    bool uses_placement = settings->record || settings->reorder || settings->report || settings->learn;
    if (uses_placement) save_measured_network(world, host_count);

    bool is_requested = settings->record || settings->report || (settings->learn && host_count > 1);
    if (!is_requested || is_spawned()) return; /* a spawned job would overwrite its parent's recording */

    tutti_error error;
    if (settings->record && world->rank == 0 && tutti_output_check_writable(settings->record, &recording_path, &error))
        tutti_abort_job(EXIT_FAILURE, "%s", error.message);
    if (tutti_record_begin(world, &error)) tutti_abort_job(EXIT_FAILURE, "%s", error.message);
    start_time = tutti_now();

    int key;
    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, finish_recording, &key, nullptr);
    PMPI_Comm_set_attr(MPI_COMM_SELF, key, (void *)world);
    PMPI_Comm_free_keyval(&key);
}
