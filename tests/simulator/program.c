/* A random MPI program. It mixes all collectives and forms on communicators that come and go, with late ranks, calls
 * that one rank gets refused or leaves out, unequal sizes, buffers in place and on a GPU, and bursts in which ranks
 * run ahead of a stalled one. */
#include "simulator/program.h"

#include "comm/comm_state.h"
#include "simulator/checked_call.h"
#include "simulator/choice_check.h"
#include "simulator/native_mpi.h"

#include <malloc.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <tutti/tutti.h>

constexpr int COMM_COUNT = 3;
constexpr int SLOT_COUNT = 6;

/* Working memory, and twice the credit of each sender, since the pool rounds sizes up. */
constexpr size_t MAX_WORKING_BYTES = 8 << 20;
constexpr size_t MAX_BYTES_PER_SENDER = 4 << 20;

typedef struct {
    checked_call call;
    int remaining_start_count; /* of a persistent call, after the one that is pending */
    bool is_pending, is_persistent;
} call_slot;

static tutti_random shared_random, local_random;
static MPI_Comm comms[COMM_COUNT];
static call_slot slots[SLOT_COUNT]; /* the first is for blocking calls */
static int shape_count;
static bool has_late_sums;
static size_t pool_bytes;

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap sets these names
void *__real_tutti_pool_allocate(size_t bytes);
void __real_tutti_pool_free(void *memory);

/* A block of the pool starts one cache line before its memory. */
static size_t get_block_bytes(void *memory)
{
    return memory ? malloc_usable_size((char *)memory - 64) : 0;
}

void *__wrap_tutti_pool_allocate(size_t bytes)
{
    void *memory = __real_tutti_pool_allocate(bytes);
    pool_bytes += get_block_bytes(memory);
    if (pool_bytes > MAX_WORKING_BYTES + MAX_BYTES_PER_SENDER * MIN(sim_rank_count - 1, 16))
        sim_fail("tutti holds %zu bytes", pool_bytes);
    return memory;
}

void __wrap_tutti_pool_free(void *memory)
{
    pool_bytes -= get_block_bytes(memory);
    __real_tutti_pool_free(memory);
}
// NOLINTEND(bugprone-reserved-identifier)

static bool draw_chance(tutti_random *random, int one_in)
{
    return tutti_random_below(random, one_in) == 0;
}

static void finish_slot(call_slot *slot)
{
    if (!slot->is_pending) return;

    PMPI_Wait(&slot->call.request, MPI_STATUS_IGNORE);
    checked_call_verify(&slot->call);
    slot->is_pending = false;
    sim_note_progress();
}

static void start_slot(call_slot *slot, int salt)
{
    checked_call_fill(&slot->call, salt);
    if (!slot->is_persistent)
        checked_call_make(&slot->call, TUTTI_NONBLOCKING);
    else if (tutti_request_start(&slot->call.request))
        sim_fail("a persistent %s has failed to start", tutti_collectives[slot->call.collective].name);
    slot->is_pending = true;
}

static void release_slot(call_slot *slot)
{
    finish_slot(slot);
    if (slot->is_persistent) tutti_request_free(&slot->call.request);
    slot->is_persistent = false;
}

/* Few shapes repeat often, which brings about trials and the fast path. */
static void draw_call(checked_call *call)
{
    MPI_Comm comm = comms[tutti_random_below(&shared_random, COMM_COUNT)];
    tutti_random hash = {(uint64_t)shape_count << 32 | tutti_random_below(&shared_random, shape_count)};
    checked_call_draw(call, comm, tutti_random_next(&hash));
}

/* Draws what may differ between the ranks, and between calls of one shape. */
static void draw_local_arguments(checked_call *call, bool is_blocking)
{
    call->call_index = choice_check_count_call(call->comm);
    call->count_change = 0;
    if (draw_chance(&local_random, 10)) checked_call_draw_count_change(call, is_blocking, &local_random);
    call_buffer_draw_address(&call->input, &local_random);
    call_buffer_draw_address(&call->output, &local_random);
}

static void start_call(int salt)
{
    call_slot *slot = &slots[1 + tutti_random_below(&shared_random, SLOT_COUNT - 1)];
    finish_slot(slot);
    if (!slot->is_persistent || slot->remaining_start_count == 0) {
        release_slot(slot);
        draw_call(&slot->call);
        draw_local_arguments(&slot->call, false);
        slot->is_persistent = draw_chance(&shared_random, 4);
        slot->remaining_start_count = 3;
        if (slot->is_persistent) checked_call_make(&slot->call, TUTTI_PERSISTENT);
    }

    slot->remaining_start_count--;
    start_slot(slot, salt);
}

/* Neither call may have any effect. */
static void draw_lone_calls(const checked_call *call)
{
    char *input = call->input.address, *output = call->output.address;
    if (draw_chance(&local_random, 50) && !tutti_bcast(output, -1, MPI_INT, 0, call->comm))
        sim_fail("a negative count was accepted");
    if (draw_chance(&local_random, 50)) tutti_reduce(input, output, 0, MPI_INT, MPI_SUM, 0, call->comm);
}

static void run_blocking_call(checked_call *call, int salt)
{
    draw_local_arguments(call, true);
    checked_call_fill(call, salt);
    draw_lone_calls(call);

    bool is_left_out = checked_call_is_idle(call) && draw_chance(&local_random, 2);
    if (!is_left_out) checked_call_make(call, TUTTI_BLOCKING);
    checked_call_verify(call);
    sim_note_progress();
}

/* Only the root's call is refused. It learns of that, with all other ranks, from a collective that waits for all, and
 * then repeats its call. */
static void run_refused_call(checked_call *call, int salt)
{
    bool is_root = call->rank == call->root;
    draw_local_arguments(call, true);
    checked_call_fill(call, salt);
    if (is_root)
        checked_call_make_invalid(call);
    else
        checked_call_make(call, TUTTI_BLOCKING);

    int *failure_count = (int *)(call->output.host + 2 * MAX_SIDE_BYTES) - 1; /* beyond the short call's output */
    *failure_count = is_root;
    int call_index = choice_check_count_call(call->comm);
    if (tutti_allreduce(MPI_IN_PLACE, failure_count, 1, MPI_INT, MPI_SUM, call->comm) || *failure_count != 1)
        sim_fail("the allreduce after a refused call gave %d, expected 1", *failure_count);
    choice_check_compare(call->comm, call_index);

    if (is_root) checked_call_make(call, TUTTI_BLOCKING);
    checked_call_verify(call);
    sim_note_progress();
}

/* One rank stalls, and another waits for it in tutti, while the rest repeat one call. */
static void run_burst(int call_count)
{
    checked_call *call = &slots[0].call;
    draw_call(call);
    int stalled_rank = tutti_random_below(&shared_random, sim_rank_count);
    double stall_seconds = 0.8 * tutti_random_unit(&shared_random);
    if (sim_rank == stalled_rank) sim_compute(stall_seconds);
    for (int i = 0; i < call_count; i++) run_blocking_call(call, i);
}

/* An Allreduce that is long enough for the hosts to begin without a late one. Up to two ranks are late, by a time that
 * is often near the voters' timeout. */
static void run_late_sum(int salt)
{
    checked_call *call = &slots[0].call;
    do checked_call_draw(call, MPI_COMM_WORLD, tutti_random_next(&shared_random));
    while (call->collective != TUTTI_ALLREDUCE || !call->has_doubles || call->has_user_op ||
           call->count * sizeof(double) <= TUTTI_EAGER_BYTES);

    /* The terms and delays would soon make the voters wait for all hosts. */
    tutti_rank_group *leaders = tutti_comm_state_get(MPI_COMM_WORLD)->group->leader_group;
    if (leaders && !draw_chance(&local_random, 4)) leaders->late_skip_count = 0;

    PMPI_Barrier(MPI_COMM_WORLD);
    for (int i = tutti_random_below(&shared_random, 2); i < 2; i++) {
        int late_rank = tutti_random_below(&shared_random, sim_rank_count);
        double delay_seconds = 1e-4 * (1 << tutti_random_below(&shared_random, 10));
        if (sim_rank == late_rank) sim_compute(delay_seconds * (1 + tutti_random_unit(&local_random)));
    }
    run_blocking_call(call, salt);
}

/* tutti sees the first communicator being made, as through its wrappers, but not the second. */
static void renew_communicators(void)
{
    for (int i = 1; i < SLOT_COUNT; i++) release_slot(&slots[i]);
    for (int i = 1; i < COMM_COUNT; i++) {
        if (comms[i]) PMPI_Comm_free(&comms[i]);
        int color = tutti_random_below(&local_random, 1 + tutti_random_below(&shared_random, 3));
        PMPI_Comm_split(MPI_COMM_WORLD, color, tutti_random_below(&local_random, 4), &comms[i]);
    }
    tutti_comm_state_derive(MPI_COMM_WORLD, comms[1]);
}

/* The fast path hashes the buffers' addresses, so a replay needs the same ones. */
static void map_buffers(void)
{
    size_t bytes = SLOT_COUNT * 3 * MAX_SIDE_BYTES;
    char *address = (char *)((uintptr_t)1 << 37) + sim_rank * bytes;
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
    if (mmap(address, bytes, PROT_READ | PROT_WRITE, flags, -1, 0) == MAP_FAILED) sim_fail("cannot map the buffers");

    for (int i = 0; i < SLOT_COUNT; i++) {
        slots[i].call.input.host = address + i * 3 * MAX_SIDE_BYTES;
        slots[i].call.output.host = slots[i].call.input.host + MAX_SIDE_BYTES;
    }
}

static void add_device_memory(void)
{
    for (int i = 0; i < SLOT_COUNT; i++) {
        call_buffer_add_device_memory(&slots[i].call.input, MAX_SIDE_BYTES, &local_random);
        call_buffer_add_device_memory(&slots[i].call.output, 2 * MAX_SIDE_BYTES, &local_random);
    }
}

/* Returns the number of calls that it has made. */
static int run_step(int salt, int max_call_count)
{
    if (draw_chance(&local_random, 20)) sim_compute(1e-3 * tutti_random_unit(&local_random));
    if (draw_chance(&local_random, 3)) finish_slot(&slots[1 + tutti_random_below(&local_random, SLOT_COUNT - 1)]);
    if (draw_chance(&shared_random, 300)) renew_communicators();

    if (draw_chance(&shared_random, 400)) {
        int call_count = MIN(max_call_count, 1000);
        run_burst(call_count);
        return call_count;
    }

    if (has_late_sums && draw_chance(&shared_random, 20)) {
        run_late_sum(salt);
        return 1;
    }

    if (draw_chance(&shared_random, 3)) {
        start_call(salt);
        return 1;
    }

    checked_call *call = &slots[0].call;
    draw_call(call);
    bool is_refused = draw_chance(&shared_random, 4); /* drawn in any case, since `call` depends on the rank's group */

    /* Without a derived id, the allreduce would agree on one, and only the root's repetition would use it. */
    bool has_derived_id = call->comm != comms[2];
    if (is_refused && has_derived_id && checked_call_is_buffered(call))
        run_refused_call(call, salt);
    else
        run_blocking_call(call, salt);
    return 1;
}

void sim_run_program(uint64_t seed, int call_count, bool has_gpu)
{
    tutti_error error;
    if (tutti_start(&error)) sim_fail("%s", error.message);

    shared_random = (tutti_random){seed};
    local_random = (tutti_random){tutti_random_next(&shared_random) + sim_rank};
    shape_count = 2 + tutti_random_below(&shared_random, 1 << tutti_random_below(&shared_random, 10));
    has_late_sums = sim_job_has_late_sums(seed, sim_rank_count);
    map_buffers();
    if (has_gpu && !draw_chance(&local_random, 4)) add_device_memory();
    comms[0] = MPI_COMM_WORLD;
    renew_communicators();

    for (int done_count = 0; done_count < call_count;) done_count += run_step(done_count, call_count - done_count);

    for (int i = 1; i < SLOT_COUNT; i++) release_slot(&slots[i]);
    PMPI_Barrier(MPI_COMM_WORLD);
    sim_comm_delete_attributes(MPI_COMM_SELF);
}
