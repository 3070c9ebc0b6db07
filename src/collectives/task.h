/* A task is a collective call that tutti works on: its buffers as spans of packed bytes, its choice of algorithm, and
 * the state of its current stage. */
#pragma once

#include "collectives/call.h"
#include "comm/comm_state.h"
#include "engine/operation.h"
#include "reduction/reducer.h"

/* A call that needs temporary memory runs in passes of at most this size. */
constexpr size_t TUTTI_MAX_PASS_BYTES = 12 << 20;

/* One buffer's block for each rank. The whole input of a reduction is a single block. */
typedef struct {
    bool is_present;   /* the buffer is significant on this rank */
    tutti_span first;  /* the block of rank 0, or the only one */
    ptrdiff_t stride;  /* from one rank's block to the next; zero if there is only one */
    tutti_span *spans; /* by rank, in place of `first` and `stride`; or nullptr */
    tutti_type *type;  /* a reference, or nullptr */
} tutti_blocks;

static inline tutti_span tutti_blocks_get(const tutti_blocks *blocks, int rank)
{
    if (blocks->spans) return blocks->spans[rank];

    tutti_span span = blocks->first;
    span.address = tutti_address_add(span.address, rank * blocks->stride);
    return span;
}

/* Returns adjacent blocks of `block_bytes` each at `memory`. */
static inline tutti_blocks tutti_blocks_from_array(char *memory, size_t block_bytes)
{
    return (tutti_blocks){.first = tutti_span_from_address(memory, block_bytes), .stride = (ptrdiff_t)block_bytes};
}

/* Arrays by rank, in one allocation. All but `rows` have a second half, for the receive buffer or for a stage. */
typedef struct {
    tutti_span *spans;
    size_t *sizes;
    const size_t **rows; /* for a problem: only this rank's row is set, to `sizes` */
    tutti_type **types;  /* of an Alltoallw: references, or nullptr */
} tutti_task_arrays;

/* See broadcast.h. */
typedef struct {
    uint64_t bytes, segment_bytes, lead_bytes;
    int32_t algorithm_index, parameters[2], stripe_count, fanout, padding;
} tutti_broadcast_header;

typedef struct {
    bool has_opening; /* false for a body, and within other collectives; nothing else is then set */
    bool is_blocking;
    bool has_header; /* this rank expects a header, and not the data */
    bool is_header;  /* the current stage moves the header */
    size_t root_bytes;
    tutti_choice opening_choice;
    tutti_broadcast_header header;
} tutti_broadcast;

/* See sum.h. */
typedef enum { TUTTI_PLAIN_SUM, TUTTI_SLOTTED_SUM, TUTTI_HIERARCHICAL_SUM } tutti_sum_method;

typedef struct tutti_task tutti_task;
struct tutti_task {
    tutti_operation operation; /* first, so that the engine's callbacks can convert to the task */
    tutti_comm_state *comm;
    tutti_rank_group *group; /* that of `comm`, or a part of it if this task is a step of another */
    const int *world_ranks;  /* by rank; usually the group's */
    uint64_t call_number;    /* with the id of `comm` and `stage_index`, it gives a stage's id */
    uint64_t *pair_numbers;  /* those of `comm` if the call has ids by pair; otherwise nullptr */

    /* Set by the family's `describe`: */
    tutti_problem problem;
    tutti_blocks send, receive;
    tutti_task_arrays *arrays; /* or nullptr */
    tutti_reducer reducer;
    tutti_user_operation *user_operation; /* in place of the reducer's kernel; or nullptr */
    bool is_in_place;
    bool has_buffer_overlap;   /* see overlap.h */
    bool has_null_type;        /* an empty block has no datatype */
    bool has_long_local_block; /* this rank's block for itself is longer than its destination */

    /* Set by the selection: */
    tutti_choice choice;
    bool is_model_choice;
    tutti_aggregation aggregation;

    /* Particular to one family: */
    tutti_broadcast broadcast;
    bool has_many_long_blocks; /* all ranks have found that aggregation does not suit this call */
    tutti_sum_method sum_method;
    bool is_blocking_sum;           /* set for a hierarchical sum only */
    tutti_term_buffer *term_buffer; /* or nullptr */
    struct tutti_hierarchical_sum *sum;

    /* Set by dispatch, or nullptr: */
    void (*on_stage_bound)(tutti_task *task);
    struct tutti_fast_path_entry *fast_path_entry; /* that the first stage is recorded in */
    const tutti_fast_path_progress *progress;      /* if the fast path has begun the call */
    struct tutti_device_task *device;
    struct tutti_native_task *native;

    /* The current stage: */
    int stage_index;
    bool is_truncated;      /* a block was too long, which is reported once all others have arrived */
    tutti_span *input_copy; /* from the pool, if `send` is a copy of `original_send` */
    tutti_blocks original_send;
    size_t pass_offset, pass_bytes; /* a pass covers up to `pass_bytes` of each block, from `pass_offset` on */
    tutti_shared_plan *plan;
    tutti_view_extent *extents, inline_extents[4];
    char *scratch; /* from the pool */
    size_t scratch_bytes;
};

/* Starts a task for `call` without blocks. Other fields stay unset, since calls for the native MPI must be cheap. */
void tutti_task_init(tutti_task *task, const tutti_call *call, tutti_comm_state *comm);

/* Releases the task's datatypes and arrays. */
void tutti_task_destroy(tutti_task *task);

/* Makes the task's operation ready to be run or added, also repeatedly. */
void tutti_task_prepare(tutti_task *task);

/* Sets `task->arrays`, unless they exist. Returns false if memory runs out. */
[[nodiscard]] bool tutti_task_create_arrays(tutti_task *task);

static inline int tutti_task_get_rank_count(const tutti_task *task)
{
    return task->group->layout.rank_count;
}

static inline const tutti_collective_traits *tutti_task_get_traits(const tutti_task *task)
{
    return tutti_problem_get_traits(&task->problem);
}

/* The functions below are for stages. Those that return a pointer return nullptr if memory runs out, and then the
 * operation has failed. */

/* Fails the operation for lack of memory. Returns false. */
bool tutti_task_fail_memory(tutti_task *task);

/* Plans `problem` with `choice`. The caller appends the memory of the binding's two views, which have capacity for one
 * extent for each block and one more. */
tutti_binding *tutti_task_bind(tutti_task *task, const tutti_problem *problem, const tutti_choice *choice);

/* Releases the stage's plan and views. */
void tutti_task_unbind(tutti_task *task);

/* Replaces `task->scratch`. */
char *tutti_task_allocate_scratch(tutti_task *task, size_t bytes);

/* An operation's `do_local_work`: copies this rank's block for itself. */
void tutti_task_copy_local_block(tutti_operation *operation);
