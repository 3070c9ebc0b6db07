/* The engine's event loop. An operation advances only after an event that concerns it, or while it waits for something
 * that no event announces, so the cost of a start or a poll does not grow with the number of pending operations. */
#include "engine/operation.h"

#include "engine/backoff.h"
#include "engine/flow_control.h"
#include "transport/buffer_pool.h"

constexpr unsigned MAX_CONSECUTIVE_POLLS = 64;
constexpr unsigned NATIVE_POLLS_PER_PROBE = 1024;

/* Blocking calls poll the native MPI once this interval has passed, which they notice within
 * MAX_CALLS_PER_CLOCK_READING calls. */
constexpr double NATIVE_POLL_INTERVAL_SECONDS = 200e-6;
constexpr unsigned MAX_CALLS_PER_CLOCK_READING = 32;

atomic_bool tutti_lock_held;
atomic_int tutti_lock_waiter_count, tutti_async_operation_count;
int tutti_fast_path_unsent_count;

TAILQ_HEAD(operation_queue, tutti_operation);
static struct operation_queue ready_queue = TAILQ_HEAD_INITIALIZER(ready_queue);
static struct operation_queue polled_queue = TAILQ_HEAD_INITIALIZER(polled_queue);
static size_t operation_count, native_waiter_count;

static tutti_operation *get_operation(tutti_execution *execution)
{
    return (tutti_operation *)((char *)execution - offsetof(tutti_operation, execution));
}

static void enqueue_ready(tutti_operation *operation)
{
    if (operation->queue == TUTTI_QUEUE_READY) return;

    if (operation->queue == TUTTI_QUEUE_POLLED) TAILQ_REMOVE(&polled_queue, operation, link);
    operation->queue = TUTTI_QUEUE_READY;
    TAILQ_INSERT_TAIL(&ready_queue, operation, link);
}

void tutti_execution_schedule(tutti_execution *execution)
{
    enqueue_ready(get_operation(execution));
}

static void start_execution(tutti_operation *operation)
{
    operation->execution.binding.unsent_count = &operation->unsent_count;
    if (operation->execution.binding.progress) operation->continues_fast_path = true;
    if (!operation->error && !tutti_execution_start(&operation->execution)) operation->error = MPI_ERR_NO_MEM;
    operation->state = operation->error ? TUTTI_BETWEEN_STAGES : TUTTI_IN_STAGE;
}

static void buffer_packet(const tutti_packet *packet)
{
    if (!tutti_early_packet_add(packet)) tutti_channel_abort("buffering a packet", MPI_ERR_NO_MEM);
}

static void deliver_early_packets(tutti_operation *operation);

/* A packet that overflowed the ring may arrive after later ones, which must wait until the binding is final. */
static void deliver_packet(tutti_operation *operation, const tutti_packet *packet)
{
    tutti_execution *execution = &operation->execution;
    if (operation->state != TUTTI_IN_STAGE) return;
    if (operation->rebind && packet->kind == TUTTI_PACKET_DATA) {
        buffer_packet(packet);
        return;
    }

    bool finalizes_binding = operation->rebind && packet->kind == TUTTI_PACKET_OPEN;
    if (finalizes_binding) {
        bool has_new_binding = !execution->error && operation->rebind(operation, packet);
        operation->rebind = nullptr;
        if (has_new_binding) {
            tutti_execution_end(execution);
            start_execution(operation);
        }
        if (operation->error) return;
    }

    tutti_execution_deliver(execution, packet);
    if (finalizes_binding) deliver_early_packets(operation);
}

static void on_packet(const tutti_packet *packet)
{
    if (packet->kind == TUTTI_PACKET_CREDIT) {
        tutti_flow_receive_credit(packet);
        return;
    }

    tutti_execution *execution = tutti_route_find(packet->call_id);
    if (execution) {
        deliver_packet(get_operation(execution), packet);
        tutti_execution_schedule(execution);
        return;
    }

    /* A reply without a running stage is for a stream that has finished without it. */
    if (packet->kind == TUTTI_PACKET_GRANT || packet->kind == TUTTI_PACKET_CLEAR_TO_SEND) return;
    buffer_packet(packet);
}

static void deliver_early_packets(tutti_operation *operation)
{
    const tutti_execution *execution = &operation->execution;
    tutti_buffered_packet *packets = nullptr;
    for (int i = 0; i < execution->route_count; i++) tutti_early_packets_move(&execution->routes[i], &packets);

    while (packets) {
        tutti_buffered_packet *buffered = packets;
        packets = buffered->next;
        deliver_packet(operation, &buffered->packet);
        tutti_pool_free(buffered);
    }
}

static void begin_stage(tutti_operation *operation)
{
    start_execution(operation);
    if (operation->error) return;

    tutti_execution_advance(&operation->execution);
    if (operation->do_local_work) operation->do_local_work(operation);
    deliver_early_packets(operation);
}

/* A failed operation stops counting its packets, because its peers may never receive them. */
static bool is_flushed(const tutti_operation *operation, int *unsent_count)
{
    if (operation->error && *unsent_count > 0) tutti_channel_detach_counter(unsent_count);
    return *unsent_count == 0;
}

/* Returns whether the operation is finished. That includes the native MPI's sends of its packets, because its peers
 * must not depend on this rank entering MPI again. */
static bool advance_operation(tutti_operation *operation)
{
    while (operation->state != TUTTI_FLUSHING) {
        if (operation->state == TUTTI_IN_STAGE) {
            if (!tutti_execution_advance(&operation->execution)) return false;
            operation->error = tutti_execution_end(&operation->execution);
            operation->state = TUTTI_BETWEEN_STAGES;
        }

        switch (operation->next_stage(operation)) {
        case TUTTI_STAGE_BOUND: begin_stage(operation); break;
        case TUTTI_STAGE_PENDING: return false;
        case TUTTI_STAGE_NONE: operation->state = TUTTI_FLUSHING;
        }
    }

    return is_flushed(operation, &operation->unsent_count) &&
           (!operation->continues_fast_path || is_flushed(operation, &tutti_fast_path_unsent_count));
}

static void set_waits_for_native(tutti_operation *operation, bool waits_for_native)
{
    if (waits_for_native && !operation->waits_for_native) native_waiter_count++;
    if (!waits_for_native && operation->waits_for_native) native_waiter_count--;
    operation->waits_for_native = waits_for_native;
}

static void finish_operation(tutti_operation *operation)
{
    set_waits_for_native(operation, false);
    operation_count--;
    if (operation->on_finished) {
        operation->on_finished(operation);
        atomic_fetch_sub(&tutti_async_operation_count, 1);
    } else {
        atomic_store_explicit(&operation->is_finished, true, memory_order_release);
    }
}

/* An operation counts as ready while it advances, so that it cannot enqueue itself. */
static void advance_ready_operations(void)
{
    TUTTI_ASSERT_LOCKED();
    while (!TAILQ_EMPTY(&ready_queue)) {
        tutti_operation *operation = TAILQ_FIRST(&ready_queue);
        TAILQ_REMOVE(&ready_queue, operation, link);
        if (advance_operation(operation)) {
            finish_operation(operation);
            continue;
        }

        bool is_in_stage = operation->state == TUTTI_IN_STAGE;
        bool needs_polling = !is_in_stage || tutti_execution_needs_polling(&operation->execution);
        set_waits_for_native(operation, !is_in_stage || operation->execution.has_remote_peer);
        operation->queue = needs_polling ? TUTTI_QUEUE_POLLED : TUTTI_QUEUE_NONE;
        if (needs_polling) TAILQ_INSERT_TAIL(&polled_queue, operation, link);
    }
}

void tutti_engine_advance(void)
{
    advance_ready_operations();
    for (unsigned i = 0; operation_count > 0 && i < MAX_CONSECUTIVE_POLLS && tutti_channel_poll_ring(); i++)
        advance_ready_operations();
}

void tutti_operation_add(tutti_operation *operation)
{
    TUTTI_ASSERT_LOCKED();
    operation->error = MPI_SUCCESS;
    operation->state = TUTTI_BETWEEN_STAGES;
    operation->unsent_count = 0;
    operation->continues_fast_path = false;
    operation->execution.has_deferred_steps = false;
    operation->queue = TUTTI_QUEUE_NONE;
    operation->waits_for_native = false;
    atomic_init(&operation->is_finished, false);

    operation_count++;
    if (operation->on_finished) atomic_fetch_add(&tutti_async_operation_count, 1);
    enqueue_ready(operation);
}

/* Ranks that pass different sizes may send along different plans, and so to a rank that does not expect them. */
static bool poll_native(bool from_hook)
{
    static unsigned poll_count;
    if (!from_hook) {
        poll_count++;
        if (poll_count % NATIVE_POLLS_PER_PROBE == 0) tutti_channel_find_unexpected_sender();
    }

    bool made_progress = tutti_channel_poll_native(from_hook);
    tutti_flow_poll();
    return made_progress;
}

/* A poll of the native MPI costs system calls and may yield the CPU, so packets in the rings go first. */
static bool poll_once(bool polls_native, bool from_hook)
{
    static unsigned packet_count;
    bool made_progress = tutti_channel_poll_ring();
    if (made_progress) packet_count++;

    if (!made_progress || packet_count % MAX_CONSECUTIVE_POLLS == 0) {
        if (polls_native) made_progress |= poll_native(from_hook);
        while (!TAILQ_EMPTY(&polled_queue)) enqueue_ready(TAILQ_FIRST(&polled_queue));
    }
    advance_ready_operations();
    return made_progress;
}

bool tutti_engine_poll(bool from_hook)
{
    TUTTI_ASSERT_LOCKED();
    unsigned poll_count = 0;
    while (operation_count > 0 && poll_count < MAX_CONSECUTIVE_POLLS) {
        if (!poll_once(poll_count == 0 || native_waiter_count > 0, from_hook)) break;
        poll_count++;
    }
    return poll_count > 0;
}

bool tutti_engine_is_idle(void)
{
    TUTTI_ASSERT_LOCKED();
    return operation_count == 0;
}

/* A poll takes about as long as the shortest calls, and reading the clock a tenth of that. So calls are counted, and
 * the count between two clock readings doubles while the readings follow each other closely. */
void tutti_engine_drive_native_progress(void)
{
    TUTTI_ASSERT_LOCKED();
    static unsigned calls_per_reading = 1, call_count;
    static double last_reading_time, last_poll_time;
    call_count++;
    if (call_count < calls_per_reading) return;

    double now = tutti_now();
    bool is_frequent = now - last_reading_time < NATIVE_POLL_INTERVAL_SECONDS;
    calls_per_reading = is_frequent ? MIN(2 * calls_per_reading, MAX_CALLS_PER_CLOCK_READING) : 1;
    call_count = 0;
    last_reading_time = now;
    if (now - last_poll_time < NATIVE_POLL_INTERVAL_SECONDS) return;

    last_poll_time = now;
    tutti_channel_poll_native(false);
}

static bool is_finished(const tutti_operation *operation)
{
    return atomic_load_explicit(&operation->is_finished, memory_order_acquire);
}

/* Where the native MPI is polled, it decides when to yield the CPU. Packets that have overflowed a ring wait in the
 * native MPI, so after it has delivered one it is polled until it has no more, also in later calls. */
static void poll_until_finished(tutti_operation *operation)
{
    static bool has_native_backlog;
    unsigned idle_poll_count = 0;
    while (!is_finished(operation) && !tutti_lock_is_contended()) {
        bool polls_native = native_waiter_count > 0 || has_native_backlog;
        if (operation->execution.has_deferred_steps) {
            tutti_execution_run_deferred_step(&operation->execution);
            advance_ready_operations();
        } else if (poll_once(polls_native, false)) {
            idle_poll_count = 0;
        } else if (polls_native) {
            has_native_backlog = false;
        } else if (!is_finished(operation)) {
            idle_poll_count++;
            if (tutti_backoff_wait(idle_poll_count)) has_native_backlog = poll_once(true, false);
        }
    }
}

void tutti_operation_run(tutti_operation *operation)
{
    tutti_lock_acquire();
    tutti_operation_add(operation);
    advance_ready_operations();
    if (native_waiter_count == 0) tutti_engine_drive_native_progress();
    poll_until_finished(operation);
    tutti_lock_release();

    while (!is_finished(operation)) {
        sched_yield();
        if (!tutti_lock_try_acquire_uncontended()) continue;

        poll_until_finished(operation);
        tutti_lock_release();
    }
}

bool tutti_engine_start(MPI_Comm comm)
{
    int rank, rank_count;
    PMPI_Comm_rank(comm, &rank);
    PMPI_Comm_size(comm, &rank_count);
    return tutti_flow_start(rank, rank_count) && tutti_channel_open(comm, on_packet);
}

void tutti_engine_end(void)
{
    tutti_lock_acquire();
    tutti_channel_close();
    tutti_flow_end();
    tutti_routing_end();
    TAILQ_INIT(&ready_queue);
    TAILQ_INIT(&polled_queue);
    operation_count = 0;
    native_waiter_count = 0;
    tutti_async_operation_count = 0;
    tutti_fast_path_unsent_count = 0;
    tutti_request_set_clear();
    tutti_pool_clear();
    tutti_lock_release();
}
