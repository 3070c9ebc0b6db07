/* Communicators, their attributes, and the queries about the library. Every error is returned to the caller. */
#include "simulator/native_mpi.h"

#include <stdio.h>
#include <stdlib.h>

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

constexpr int FIRST_KEY = 100;
constexpr int SPLIT_SIGNATURE = -1;

typedef struct {
    sim_comm world, self;
    MPI_Comm_delete_attr_function *delete_callbacks[SIM_MAX_ATTRIBUTES];
    int key_count;
} rank_state;

static rank_state states[SIM_MAX_RANKS];

void sim_comms_create(void)
{
    static sim_context world;
    world.size = sim_rank_count;
    for (int rank = 0; rank < sim_rank_count; rank++) {
        world.world_ranks[rank] = rank;
        states[rank].world = (sim_comm){.context = &world, .rank = rank};
    }
}

sim_comm *sim_comm_get(MPI_Comm handle)
{
    if (handle == MPI_COMM_WORLD) return &states[sim_rank].world;
    return handle == MPI_COMM_SELF ? &states[sim_rank].self : (sim_comm *)handle;
}

typedef struct {
    int color, key;
    sim_comm *child;
} split_arguments;

static bool precedes(split_arguments *const *all, int rank, int other)
{
    return all[rank]->key != all[other]->key ? all[rank]->key < all[other]->key : rank < other;
}

/* On entry, each child holds its parent's context and rank. */
static void split_communicator(void *const *arguments, int rank_count)
{
    split_arguments *const *all = (split_arguments *const *)arguments;
    const sim_context *parent = all[0]->child->context;
    for (int rank = 0; rank < rank_count; rank++) {
        sim_comm *child = all[rank]->child;
        *child = (sim_comm){};
        for (int other = 0; other < rank_count; other++) {
            if (all[other]->color != all[rank]->color) continue;
            child->rank += precedes(all, other, rank);
            if (other < rank) child->context = all[other]->child->context;
        }

        if (!child->context) child->context = sim_allocate(1, sizeof *child->context);
        child->context->size++;
        child->context->world_ranks[child->rank] = parent->world_ranks[rank];
    }
}

int PMPI_Comm_split(MPI_Comm handle, int color, int key, MPI_Comm *child)
{
    sim_comm *parent = sim_comm_get(handle);
    split_arguments arguments = {color, key, sim_allocate(1, sizeof(sim_comm))};
    arguments.child->context = parent->context;

    sim_request *request = sim_request_create();
    sim_meeting_join(parent, parent->call_count++, SPLIT_SIGNATURE, split_communicator, &arguments, request);
    *child = (MPI_Comm)arguments.child;
    return PMPI_Wait(&(MPI_Request){(MPI_Request)request}, MPI_STATUS_IGNORE);
}

void sim_comm_delete_attributes(MPI_Comm handle)
{
    sim_comm *comm = sim_comm_get(handle);
    for (int index = SIM_MAX_ATTRIBUTES - 1; index >= 0; index--) {
        if (!comm->has_attribute[index]) continue;
        states[sim_rank].delete_callbacks[index](handle, FIRST_KEY + index, comm->attributes[index], nullptr);
        comm->has_attribute[index] = false;
    }
}

/* The memory stays, since pending calls may still use it. */
int PMPI_Comm_free(MPI_Comm *handle)
{
    sim_comm_delete_attributes(*handle);
    *handle = MPI_COMM_NULL;
    return MPI_SUCCESS;
}

int PMPI_Comm_rank(MPI_Comm handle, int *rank)
{
    *rank = sim_comm_get(handle)->rank;
    return MPI_SUCCESS;
}

int PMPI_Comm_size(MPI_Comm handle, int *size)
{
    *size = sim_comm_get(handle)->context->size;
    return MPI_SUCCESS;
}

int PMPI_Comm_test_inter(MPI_Comm, int *is_inter)
{
    *is_inter = false;
    return MPI_SUCCESS;
}

int PMPI_Comm_group(MPI_Comm handle, MPI_Group *group)
{
    *group = (MPI_Group)sim_comm_get(handle)->context;
    return MPI_SUCCESS;
}

/* tutti translates only into a copy of the world. */
int PMPI_Group_translate_ranks(MPI_Group group, int count, const int ranks[], MPI_Group, int world_ranks[])
{
    for (int i = 0; i < count; i++) world_ranks[i] = ((const sim_context *)group)->world_ranks[ranks[i]];
    return MPI_SUCCESS;
}

int PMPI_Comm_create_keyval(MPI_Comm_copy_attr_function *, MPI_Comm_delete_attr_function *on_delete, int *key, void *)
{
    rank_state *state = &states[sim_rank];
    if (state->key_count == SIM_MAX_ATTRIBUTES) sim_fail("too many attribute keys");
    *key = FIRST_KEY + state->key_count;
    state->delete_callbacks[state->key_count++] = on_delete;
    return MPI_SUCCESS;
}

int PMPI_Comm_set_attr(MPI_Comm handle, int key, void *value)
{
    sim_comm *comm = sim_comm_get(handle);
    comm->attributes[key - FIRST_KEY] = value;
    comm->has_attribute[key - FIRST_KEY] = true;
    return MPI_SUCCESS;
}

int PMPI_Comm_get_attr(MPI_Comm handle, int key, void *value, int *is_found)
{
    static int max_tag = 1 << 20;
    const sim_comm *comm = sim_comm_get(handle);
    *is_found = key == MPI_TAG_UB || comm->has_attribute[key - FIRST_KEY];
    *(void **)value = key == MPI_TAG_UB ? &max_tag : comm->attributes[key - FIRST_KEY];
    return MPI_SUCCESS;
}

int PMPI_Comm_get_errhandler(MPI_Comm, MPI_Errhandler *handler)
{
    *handler = MPI_ERRORS_RETURN;
    return MPI_SUCCESS;
}

// clang-format off
int PMPI_Comm_set_errhandler(MPI_Comm, MPI_Errhandler) { return MPI_SUCCESS; }
int PMPI_Comm_call_errhandler(MPI_Comm, int) { return MPI_SUCCESS; }
int PMPI_Errhandler_free(MPI_Errhandler *) { return MPI_SUCCESS; }
int PMPI_Comm_free_keyval(int *) { return MPI_SUCCESS; }
int PMPI_Group_free(MPI_Group *) { return MPI_SUCCESS; }
// clang-format on

int PMPI_Abort(MPI_Comm, int error)
{
    sim_fail("MPI_Abort with error %d", error);
}

int PMPI_Initialized(int *is_initialized)
{
    *is_initialized = true;
    return MPI_SUCCESS;
}

int PMPI_Query_thread(int *level)
{
    *level = MPI_THREAD_SINGLE;
    return MPI_SUCCESS;
}

/* The simulated MPI has no parameters, and the real library's table of them is not initialised. */
int mca_base_var_find(const char *, const char *, const char *, const char *)
{
    return -1;
}

/* So tutti must stage every device buffer. The simulated MPI faults on one. */
int MPIX_Query_cuda_support(void)
{
    return false;
}

/* Open MPI 4 and 5 differ in what tutti may do with an Alltoallv. */
int PMPI_Get_library_version(char *version, int *length)
{
    *length = snprintf(version, MPI_MAX_LIBRARY_VERSION_STRING, "Open MPI v%d.0.0, simulated", 4 + sim_rank_count % 2);
    return MPI_SUCCESS;
}

int PMPI_Get_processor_name(char *name, int *length)
{
    *length = snprintf(name, MPI_MAX_PROCESSOR_NAME, "simulated");
    return MPI_SUCCESS;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
