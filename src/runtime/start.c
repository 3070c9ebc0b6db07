/* Starting and ending tutti in a job. */
#include "autotune/tuning_cache.h"
#include "comm/comm_state.h"
#include "datatype/datatype.h"
#include "dispatch/dispatch.h"
#include "dispatch/request.h"
#include "engine/async_progress.h"
#include "engine/operation.h"
#include "probe/discovery.h"
#include "report/report.h"
#include "runtime/gpu_detection.h"
#include "runtime/tuning_records.h"
#include "transport/quirks.h"
#include "util/assertion.h"
#include "util/fp_environment.h"
#include "util/log.h"

#include <stdlib.h>
#include <tutti/tutti.h>
#include <xxhash.h>

static tutti_context context;

/* Compares tutti's version and every setting but the log level between the ranks. */
static tutti_status check_equal_settings(tutti_error *error)
{
    tutti_settings settings = context.settings;
    settings.log = TUTTI_LOG_OFF;
    uint64_t hashes[TUTTI_MAX_COMPARED_VALUES] = {XXH64(TUTTI_VERSION, sizeof TUTTI_VERSION, 0)};
    TUTTI_ASSERT(tutti_setting_count < TUTTI_MAX_COMPARED_VALUES);
    for (int i = 0; i < tutti_setting_count; i++)
        hashes[i + 1] = tutti_setting_hash(&settings, &tutti_setting_table[i]);

    int differing_index;
    tutti_values_compare(context.channel, hashes, TUTTI_MAX_COMPARED_VALUES, &differing_index);
    if (differing_index < 0) return TUTTI_OK;
    if (differing_index == 0) return tutti_fail(error, TUTTI_LIMIT, "tutti's version differs between ranks");

    const char *name = tutti_setting_table[differing_index - 1].variable;
    return tutti_fail(error, TUTTI_INVALID, "%s differs between ranks; it must be the same on all", name);
}

static void detect_capabilities(void)
{
    tutti_progress_capabilities local = tutti_async_progress_start();
    int capabilities[] = {local.hook, local.hook || local.thread};
    PMPI_Allreduce(MPI_IN_PLACE, capabilities, TUTTI_COUNT(capabilities), MPI_INT, MPI_LAND, context.channel);
    context.has_progress_hook = capabilities[0];
    context.has_async_progress = capabilities[1];
    context.gpu = tutti_gpu_detect_support(context.channel, &context.settings);
}

static tutti_status discover_cluster(tutti_error *error)
{
    bool needs_rates = !context.gpu.fallback || context.settings.reorder || context.settings.learn;
    if (!needs_rates) context.settings.probe_seconds = 0;

    tutti_measurement measurement = {.comm = context.channel, .settings = &context.settings};
    tutti_status status = tutti_discover_cluster(&measurement, error);
    if (!status) status = tutti_discover_localities(&measurement, &context.localities, error);

    context.cluster = measurement.cluster;
    context.vertex_of_rank = measurement.vertex_of_rank;
    context.is_measured = measurement.cache_key != 0;
    return status;
}

/* A call that has failed may have left messages unreceived, and MPICH 5 crashes when their communicator is freed. */
static void free_channel(void)
{
    int has_message;
    PMPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, context.channel, &has_message, MPI_STATUS_IGNORE);
    if (!has_message) PMPI_Comm_free(&context.channel);
}

static void shut_down(void)
{
    tutti_current_mode = TUTTI_IDLE;
    tutti_async_progress_end();
    tutti_engine_end();
    tutti_requests_end();
    tutti_comm_states_end();
    tutti_tuning_cache_close();
    tutti_types_end();
    tutti_rings_close();

    tutti_context_set(nullptr);
    tutti_cluster_free(&context.cluster);
    free(context.vertex_of_rank);
    free(context.localities);
    free_channel();
    context = (tutti_context){};
}

/* MPI_Finalize first deletes the attributes of MPI_COMM_SELF, the latest first, so the program's own callbacks can
 * still make collective calls. */
static int handle_finalize(MPI_Comm, int, void *, void *)
{
    TUTTI_USE_DEFAULT_FP_ENVIRONMENT();
    if (context.settings.report) tutti_report_write();
    shut_down();
    return MPI_SUCCESS;
}

static void register_finalize_callback(void)
{
    int key;
    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, handle_finalize, &key, nullptr);
    PMPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr);
    PMPI_Comm_free_keyval(&key);
}

static tutti_status start_engine(tutti_error *error)
{
    if (!context.gpu.fallback) context.has_shared_memory = tutti_rings_open(context.channel, context.vertex_of_rank);
    PMPI_Comm_set_errhandler(context.channel, tutti_quirks_get()->errors_return);
    tutti_context_set(&context);
    tutti_types_start(context.channel);

    bool has_started = tutti_engine_start(context.channel) && tutti_comm_states_start();
    tutti_channel_set_cluster(&context.cluster, context.vertex_of_rank);
    return tutti_status_agree(context.channel, has_started ? TUTTI_OK : tutti_fail_memory(error), error);
}

static tutti_status start_layers(tutti_error *error)
{
    tutti_status status = tutti_settings_read(&context.settings, error);
    if (!status) tutti_log_start(context.settings.log, context.rank);
    if (!status) status = tutti_overrides_parse(context.settings.algorithm, context.overrides, error);
    status = tutti_status_agree(context.channel, status, error);
    if (!status) status = check_equal_settings(error);
    if (status) return status;

    detect_capabilities();
    status = discover_cluster(error);
    if (!status && context.settings.report)
        status = tutti_status_agree(context.channel, tutti_report_start(&context, error), error);
    return status ? status : start_engine(error);
}

static void activate_dispatch(void)
{
    bool is_useful = !context.gpu.fallback && (context.rank_count > 1 || context.gpu.classifies);
    if (is_useful) tutti_tuning_records_load(&context);
    if (context.settings.report) {
        tutti_report_begin_run();
        tutti_current_mode = TUTTI_REPORTING;
    } else {
        tutti_current_mode = is_useful ? TUTTI_ACTIVE : TUTTI_IDLE;
    }

    TUTTI_LOG(INFO,
              "version %s has started on %d ranks; shared memory: %d, progress hook: %d, asynchronous progress: %d",
              TUTTI_VERSION, context.rank_count, context.has_shared_memory, context.has_progress_hook,
              context.has_async_progress);
    if (context.gpu.fallback)
        TUTTI_LOG(WARNING, "the native MPI gets every call, because %s",
                  tutti_gpu_describe_fallback(context.gpu.fallback));
}

tutti_status tutti_start(tutti_error *error)
{
    if (tutti_context_get()) return TUTTI_OK;

    TUTTI_USE_DEFAULT_FP_ENVIRONMENT();
    int is_initialized;
    PMPI_Initialized(&is_initialized);
    if (!is_initialized) return tutti_fail(error, TUTTI_INVALID, "call tutti_start after MPI_Init");

    PMPI_Comm_rank(MPI_COMM_WORLD, &context.rank);
    PMPI_Comm_size(MPI_COMM_WORLD, &context.rank_count);
    PMPI_Comm_split(MPI_COMM_WORLD, 0, context.rank, &context.channel); /* unlike a dup, it copies no attributes */
    PMPI_Comm_set_errhandler(context.channel, MPI_ERRORS_ARE_FATAL);

    tutti_error cause; /* `error` may be null, but the ranks exchange the message */
    tutti_status status = start_layers(&cause);
    if (status) {
        shut_down();
        return tutti_fail(error, status, "%s", cause.message);
    }

    register_finalize_callback();
    activate_dispatch();
    return TUTTI_OK;
}
