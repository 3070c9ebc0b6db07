/* The scratch memory holds the slots that are sent, followed by those that are received. */
#include "collectives/alltoallv_aggregation.h"

#include "collectives/pair_stages.h"

#include <string.h>

/* A slot's header has its block's length or TOO_LONG, and a flag if its sender has a block that no slot could hold. */
constexpr tutti_slot_header HAS_LONG_BLOCK = 1 << 15;
constexpr tutti_slot_header TOO_LONG = HAS_LONG_BLOCK - 1;

tutti_size_histogram tutti_aggregation_count_blocks(const tutti_task *task)
{
    tutti_size_histogram histogram = {};
    for (int peer = 0; peer < tutti_task_get_rank_count(task); peer++)
        if (peer != task->group->rank) tutti_size_histogram_add(&histogram, task->send.spans[peer].bytes);
    return histogram;
}

static tutti_problem get_slot_problem(const tutti_task *task)
{
    return tutti_aggregation_get_problem(task->problem.layout, task->aggregation.slot_bytes);
}

static char *get_sent_slot(const tutti_task *task, int peer)
{
    return task->scratch + (size_t)peer * get_slot_problem(task).bytes;
}

static char *get_received_slot(const tutti_task *task, int peer)
{
    return get_sent_slot(task, tutti_task_get_rank_count(task) + peer);
}

static tutti_slot_header read_header(const char *slot)
{
    tutti_slot_header header;
    memcpy(&header, slot, sizeof header);
    return header;
}

static tutti_span get_payload(const char *slot, size_t bytes)
{
    return tutti_span_from_address(slot + sizeof(tutti_slot_header), bytes);
}

static void fill_slots(tutti_task *task)
{
    bool has_long_block = false;
    for (int peer = 0; peer < tutti_task_get_rank_count(task); peer++)
        if (peer != task->group->rank && task->send.spans[peer].bytes > TUTTI_MAX_SLOT_BYTES) has_long_block = true;

    for (int peer = 0; peer < tutti_task_get_rank_count(task); peer++) {
        char *slot = get_sent_slot(task, peer);
        tutti_span block = task->send.spans[peer];
        bool fits = block.bytes <= task->aggregation.slot_bytes;
        tutti_slot_header header = fits ? (tutti_slot_header)block.bytes : TOO_LONG;
        if (has_long_block) header |= HAS_LONG_BLOCK;

        memcpy(slot, &header, sizeof header);
        if (fits) tutti_span_copy(get_payload(slot, block.bytes), block);
    }
}

static bool bind_slots(tutti_task *task)
{
    tutti_problem problem = get_slot_problem(task);
    size_t side_bytes = (size_t)tutti_task_get_rank_count(task) * problem.bytes;
    if (!tutti_task_allocate_scratch(task, 2 * side_bytes)) return false;
    memset(task->scratch, 0, side_bytes);
    fill_slots(task);

    tutti_blocks sent = tutti_blocks_from_array(get_sent_slot(task, 0), problem.bytes);
    tutti_blocks received = tutti_blocks_from_array(get_received_slot(task, 0), problem.bytes);
    return tutti_pairs_bind(task, &problem, &task->aggregation.choice, &sent, &received, 0);
}

/* All ranks see all flags, so the answer is equal on all. */
static bool has_many_long_blocks(const tutti_task *task)
{
    uint64_t sender_count = 0;
    for (int peer = 0; peer < tutti_task_get_rank_count(task); peer++) {
        const char *slot = peer == task->group->rank ? get_sent_slot(task, peer) : get_received_slot(task, peer);
        if (read_header(slot) & HAS_LONG_BLOCK) sender_count++;
    }
    return tutti_aggregation_has_many_long_blocks(task->problem.layout, sender_count);
}

/* Copies the block from `peer` out of its slot. Returns the capacity for a block that is still to come, or zero. */
static size_t unpack_slot(tutti_task *task, int peer)
{
    const char *slot = get_received_slot(task, peer);
    tutti_span destination = task->receive.spans[peer];
    size_t length = read_header(slot) & TOO_LONG;
    if (length == TOO_LONG) {
        if (destination.bytes == 0) task->is_truncated = true;
        return destination.bytes;
    }

    tutti_span_copy(destination, get_payload(slot, length));
    if (length > destination.bytes) task->is_truncated = true;
    return 0;
}

/* Sets this rank's row of sizes for the second stage, and returns whether any of them is positive. */
static bool unpack_slots(tutti_task *task)
{
    int rank_count = tutti_task_get_rank_count(task);
    size_t *sent_bytes = task->arrays->sizes, *received_bytes = sent_bytes + rank_count;
    bool has_long_blocks = false;
    for (int peer = 0; peer < rank_count; peer++) {
        bool is_remote = peer != task->group->rank;
        size_t block_bytes = task->send.spans[peer].bytes;
        sent_bytes[peer] = is_remote && block_bytes > task->aggregation.slot_bytes ? block_bytes : 0;
        received_bytes[peer] = is_remote ? unpack_slot(task, peer) : 0;
        if (sent_bytes[peer] > 0 || received_bytes[peer] > 0) has_long_blocks = true;
    }

    tutti_task_copy_local_block(&task->operation);
    return has_long_blocks;
}

bool tutti_aggregation_bind_next_stage(tutti_task *task)
{
    if (task->stage_index == 0) return bind_slots(task);
    if (task->stage_index > 1) return false;

    task->has_many_long_blocks = has_many_long_blocks(task);
    if (!unpack_slots(task)) return false;

    tutti_problem problem = task->problem;
    problem.rows = task->arrays->rows;
    problem.sends_empty_blocks = false;
    return tutti_pairs_bind(task, &problem, &task->choice, &task->send, &task->receive, 0);
}
