/* The attribute that holds a communicator's state, and the lifetime of that state. */
#include "comm/comm_state.h"

#include "comm/comm_id.h"
#include "comm/context.h"
#include "transport/quirks.h"
#include "util/assertion.h"
#include "util/log.h"
#include "util/random.h"

#include <pthread.h>
#include <string.h>

constexpr int SPARE_GROUP_COUNT = 4;

/* Seeds of ids. A derived seed has DERIVED_SEED_BIT, and so differs from the others. */
constexpr uint64_t NO_SEED = 0;
constexpr uint64_t WORLD_SEED = 1;
constexpr uint64_t SESSION_SEED = 2;
constexpr uint64_t DERIVED_SEED_BIT = 4;

/* The state is created at the first collective, so a communicator without any costs next to nothing. */
typedef struct tutti_comm_attribute {
    uint64_t id_seed;
    tutti_comm_state *state;
} comm_attribute;

atomic_size_t tutti_fast_path_total_entry_count;

static int attribute_key = MPI_KEYVAL_INVALID;
static thread_local tutti_comm_pin *pins; /* the innermost first */
static tutti_comm_state *world_state;
static tutti_comm_state unsupported_state = {.is_unsupported = true};
static tutti_comm_state session_state = {.is_unsupported = true};

/* The groups of freed communicators wait here for a communicator with the same members, which then reuses their plans.
 */
static pthread_mutex_t spare_lock = PTHREAD_MUTEX_INITIALIZER;
static tutti_rank_group *spare_groups[SPARE_GROUP_COUNT];
static unsigned next_spare_index;

static void release_group(tutti_rank_group *group)
{
    tutti_rank_group *evicted = group;
    pthread_mutex_lock(&spare_lock);
    if (world_state) {
        evicted = spare_groups[next_spare_index];
        spare_groups[next_spare_index] = group;
        next_spare_index = (next_spare_index + 1) % SPARE_GROUP_COUNT;
    }
    pthread_mutex_unlock(&spare_lock);
    tutti_rank_group_destroy(evicted);
}

static tutti_rank_group *take_spare_group(const int *world_ranks, int rank_count)
{
    tutti_rank_group *found = nullptr;
    pthread_mutex_lock(&spare_lock);
    for (int i = 0; !found && i < SPARE_GROUP_COUNT; i++) {
        tutti_rank_group *spare = spare_groups[i];
        if (!spare || spare->layout.rank_count != rank_count) continue;
        if (memcmp(spare->world_ranks, world_ranks, rank_count * sizeof(int)) != 0) continue;

        found = spare;
        spare_groups[i] = nullptr;
    }
    pthread_mutex_unlock(&spare_lock);
    return found;
}

/* Takes ownership of `world_ranks`. */
static tutti_rank_group *acquire_group(MPI_Comm comm, int *world_ranks, int rank_count)
{
    tutti_rank_group *spare = take_spare_group(world_ranks, rank_count);
    if (spare) {
        free(world_ranks);
        return spare;
    }

    int rank;
    PMPI_Comm_rank(comm, &rank);
    return tutti_rank_group_create(world_ranks, rank_count, rank);
}

static void destroy_state(tutti_comm_state *state)
{
    for (int i = 0; i < TUTTI_FAST_PATH_ENTRY_COUNT; i++) {
        if (state->fast_path_entries[i]) tutti_fast_path_total_entry_count--;
        free(state->fast_path_entries[i]);
    }
    tutti_selection_table_destroy(&state->selection);
    release_group(state->group);
    free(state->fast_path_scratch);
    free(state->pair_numbers);
    free(state);
}

void tutti_comm_state_release(tutti_comm_state *state)
{
    if (atomic_fetch_sub(&state->reference_count, 1) == 1) destroy_state(state);
}

static tutti_selection_policy get_selection_policy(void)
{
    const tutti_context *context = tutti_context_get();
    return (tutti_selection_policy){context->settings.trials, .has_given_rates = context->settings.cluster != nullptr,
                                    .records_results = context->rank == 0};
}

static tutti_comm_state *create_state(MPI_Comm comm, uint64_t id_seed)
{
    if (id_seed == SESSION_SEED) return &session_state;

    int rank_count, *world_ranks;
    tutti_status status = tutti_comm_get_world_ranks(comm, &world_ranks, &rank_count, nullptr);
    if (status) return status == TUTTI_INVALID ? &unsupported_state : nullptr;

    tutti_rank_group *group = acquire_group(comm, world_ranks, rank_count);
    tutti_comm_state *state = group ? tutti_allocate(1, sizeof *state) : nullptr;
    if (!state) {
        tutti_rank_group_destroy(group);
        return nullptr;
    }

    state->reference_count = 1;
    state->comm = comm;
    state->group = group;
    if (id_seed != NO_SEED) {
        state->id = tutti_hash_mix(id_seed);
        state->id_state = TUTTI_ID_DERIVED;
        state->eager_state = TUTTI_EAGER_ALLOWED;
        state->has_id = true;
    }
    STAILQ_INIT(&state->queued_requests);
    tutti_selection_table_init(&state->selection, &group->layout, &group->choices, get_selection_policy(),
                               comm == MPI_COMM_WORLD);

    TUTTI_LOG(DEBUG, "communicator %016jx has %d ranks on %d hosts", (uintmax_t)state->id, rank_count,
              group->layout.host_count);
    return state;
}

static void free_attribute(comm_attribute *attribute)
{
    tutti_comm_state *state = attribute ? attribute->state : nullptr;
    free(attribute);
    if (!state || state->is_unsupported) return;

    state->comm = MPI_COMM_NULL;
    tutti_comm_state_release(state);
}

static tutti_comm_pin *find_pin(MPI_Comm comm)
{
    tutti_comm_pin *pin = pins;
    while (pin && pin->comm != comm) pin = pin->outer;
    return pin;
}

void tutti_comm_pin_begin(tutti_comm_pin *pin, MPI_Comm comm)
{
    *pin = (tutti_comm_pin){.comm = comm, .outer = pins};
    pins = pin;
}

void tutti_comm_pin_end(tutti_comm_pin *pin)
{
    TUTTI_ASSERT(pins == pin);
    pins = pin->outer;
    free_attribute(pin->attribute);
}

/* Open MPI crashes if a communicator is freed during one of its own non-blocking calls. MPICH defers this callback
 * until those are over, and so may run it from within the engine. */
static int delete_attribute(MPI_Comm comm, int, void *value, void *)
{
    comm_attribute *attribute = value;
    if (attribute->state && world_state && tutti_quirks_get()->is_open_mpi) tutti_comm_id_wait(attribute->state);

    tutti_comm_pin *pin = find_pin(comm);
    if (pin)
        pin->attribute = attribute;
    else
        free_attribute(attribute);
    return MPI_SUCCESS;
}

/* An attribute that is set while its communicator is being freed is never deleted, so a pin holds that one. */
static comm_attribute *add_attribute(MPI_Comm comm, uint64_t id_seed)
{
    comm_attribute *attribute = tutti_allocate(1, sizeof *attribute);
    if (!attribute) return nullptr;
    attribute->id_seed = id_seed;

    tutti_comm_pin *pin = find_pin(comm);
    if (pin)
        pin->attribute = attribute;
    else
        PMPI_Comm_set_attr(comm, attribute_key, attribute);
    return attribute;
}

/* Asks the native MPI every time, because a cached answer could outlive its communicator. */
tutti_comm_state *tutti_comm_state_get(MPI_Comm comm)
{
    if (comm == MPI_COMM_WORLD) return world_state;
    if (comm == MPI_COMM_NULL || !comm) return &unsupported_state;

    const tutti_comm_pin *pin = find_pin(comm);
    comm_attribute *attribute = pin ? pin->attribute : nullptr;
    int is_found = attribute != nullptr;
    if (!is_found && PMPI_Comm_get_attr(comm, attribute_key, &attribute, &is_found)) return &unsupported_state;
    if (!is_found) attribute = add_attribute(comm, NO_SEED);
    if (!attribute) return nullptr;

    if (!attribute->state) attribute->state = create_state(comm, attribute->id_seed);
    return attribute->state;
}

void tutti_comm_state_derive(MPI_Comm parent, MPI_Comm child)
{
    tutti_comm_state *state = parent == MPI_COMM_NULL ? &session_state : tutti_comm_state_get(parent);
    if (!state) {
        PMPI_Comm_call_errhandler(parent, MPI_ERR_NO_MEM);
        return;
    }

    uint64_t id_seed = SESSION_SEED;
    if (state != &session_state) {
        if (!tutti_comm_id_is_agreed(state)) return;
        state->child_count++;
        id_seed = tutti_hash_mix(state->id - state->child_count) | DERIVED_SEED_BIT;
    }
    if (child != MPI_COMM_NULL && !add_attribute(child, id_seed)) PMPI_Comm_call_errhandler(child, MPI_ERR_NO_MEM);
}

bool tutti_comm_states_start(void)
{
    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, delete_attribute, &attribute_key, nullptr);
    world_state = create_state(MPI_COMM_WORLD, WORLD_SEED);
    return world_state != nullptr;
}

void tutti_comm_states_end(void)
{
    if (world_state) destroy_state(world_state);
    world_state = nullptr;

    for (int i = 0; i < SPARE_GROUP_COUNT; i++) {
        tutti_rank_group_destroy(spare_groups[i]);
        spare_groups[i] = nullptr;
    }
    if (attribute_key != MPI_KEYVAL_INVALID) PMPI_Comm_free_keyval(&attribute_key);
}
