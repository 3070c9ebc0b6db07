/* The context of the running job, and where a communicator's members are in it. */
#include "comm/context.h"

#include "topology/uplink_shares.h"

#include <stdlib.h>

static const tutti_context *current_context;

const tutti_context *tutti_context_get(void)
{
    return current_context;
}

void tutti_context_set(const tutti_context *context)
{
    current_context = context;
}

/* Returns whether all members are in this job's world. `ranks` lists 0 to `rank_count` - 1. */
static bool translate_ranks(MPI_Comm comm, const int *ranks, int rank_count, int *world_ranks)
{
    MPI_Group group, world_group;
    PMPI_Comm_group(comm, &group);
    PMPI_Comm_group(current_context->channel, &world_group);
    PMPI_Group_translate_ranks(group, rank_count, ranks, world_group, world_ranks);
    PMPI_Group_free(&group);
    PMPI_Group_free(&world_group);

    for (int rank = 0; rank < rank_count; rank++)
        if (world_ranks[rank] == MPI_UNDEFINED) return false;
    return true;
}

tutti_status tutti_comm_get_world_ranks(MPI_Comm comm, int **world_ranks, int *rank_count, tutti_error *error)
{
    if (!current_context)
        return tutti_fail(error, TUTTI_INVALID, "tutti has not started; call tutti_start after MPI_Init");

    int is_intercommunicator;
    PMPI_Comm_size(comm, rank_count);
    PMPI_Comm_test_inter(comm, &is_intercommunicator);

    int *ranks = tutti_allocate(*rank_count, sizeof *ranks);
    *world_ranks = tutti_allocate(*rank_count, sizeof **world_ranks);
    tutti_status status = TUTTI_OK;
    if (!ranks || !*world_ranks) status = tutti_fail_memory(error);

    for (int rank = 0; !status && rank < *rank_count; rank++) ranks[rank] = rank;
    if (!status && (is_intercommunicator || !translate_ranks(comm, ranks, *rank_count, *world_ranks)))
        status = tutti_fail(error, TUTTI_INVALID, "the communicator is not an intracommunicator of this job");

    free(ranks);
    if (status) free(*world_ranks);
    return status;
}

tutti_status tutti_world_ranks_create_layout(const int *world_ranks, int rank_count, tutti_layout *layout,
                                             tutti_error *error)
{
    int *vertices = tutti_allocate(rank_count, sizeof *vertices);
    if (!vertices) return tutti_fail_memory(error);
    for (int rank = 0; rank < rank_count; rank++) vertices[rank] = current_context->vertex_of_rank[world_ranks[rank]];

    tutti_status status =
        tutti_layout_create_with_shared_uplinks(layout, &current_context->cluster, vertices, rank_count, error);
    if (!status) tutti_layout_set_localities(layout, current_context->localities, world_ranks);
    free(vertices);
    return status;
}

tutti_status tutti_comm_create_layout(MPI_Comm comm, tutti_layout *layout, tutti_error *error)
{
    int rank_count, *world_ranks;
    tutti_status status = tutti_comm_get_world_ranks(comm, &world_ranks, &rank_count, error);
    if (status) return status;

    status = tutti_world_ranks_create_layout(world_ranks, rank_count, layout, error);
    free(world_ranks);
    return status;
}

const char *tutti_gpu_describe_fallback(tutti_gpu_fallback fallback)
{
    static const char *const causes[TUTTI_FALLBACK_COUNT] = {
        [TUTTI_FALLBACK_OLD_CUDA] = "a rank has a CUDA driver older than 12.0",
        [TUTTI_FALLBACK_ROCM] = "a rank can open a ROCm GPU",
        [TUTTI_FALLBACK_LEVEL_ZERO] = "a rank can open a Level Zero GPU",
        [TUTTI_FALLBACK_REQUESTED] = "--device-memory=yes is set",
    };
    return causes[fallback];
}
