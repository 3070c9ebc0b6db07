/* An operation is a collective call in progress: a sequence of stages, each of which runs one schedule. All operations
 * of the process advance together: in any thread that waits for one, in the progress hook, or in the progress thread.
 */
#pragma once

#include "engine/execution.h"
#include "engine/lock.h"

#include <sys/queue.h>

typedef enum {
    TUTTI_STAGE_BOUND,   /* the execution's binding is set */
    TUTTI_STAGE_PENDING, /* the next stage waits for a request in the request set; call again later */
    TUTTI_STAGE_NONE,    /* the operation is finished, perhaps with an error */
} tutti_stage_status;

typedef struct tutti_operation tutti_operation;
struct tutti_operation {
    /* Callbacks, which the owner sets and the engine calls with the lock held. */

    /* Also called after a stage that failed, to clean up. */
    tutti_stage_status (*next_stage)(tutti_operation *operation);
    /* Optional. Called once a stage has started its first sends. */
    void (*do_local_work)(tutti_operation *operation);
    /* Optional, for a stage that does nothing before its first OPEN packet. Sees that packet first, and returns true
     * if it has replaced the binding by one that fits the packet. The engine then clears this. */
    bool (*rebind)(tutti_operation *operation, const tutti_packet *packet);
    /* Set only if nobody waits in tutti_operation_run. It is the engine's last access to the operation. */
    void (*on_finished)(tutti_operation *operation);

    int error; /* an MPI error code */
    tutti_execution execution;

    /* Private to the engine: */
    TAILQ_ENTRY(tutti_operation) link;
    enum { TUTTI_QUEUE_NONE, TUTTI_QUEUE_READY, TUTTI_QUEUE_POLLED } queue;
    enum { TUTTI_BETWEEN_STAGES, TUTTI_IN_STAGE, TUTTI_FLUSHING } state;
    bool waits_for_native; /* it can advance only if the native MPI is polled */
    bool continues_fast_path;
    int unsent_count; /* of packets */
    atomic_bool is_finished;
};

/* Local. `comm` has the world's ranks, and returns errors. Returns false if memory runs out. */
[[nodiscard]] bool tutti_engine_start(MPI_Comm comm);
void tutti_engine_end(void);

/* Runs an operation without `on_finished` to its end. Takes the lock, and drives the native MPI's progress. */
void tutti_operation_run(tutti_operation *operation);

/* The number of pending operations that have `on_finished`. */
extern atomic_int tutti_async_operation_count;

/* The remaining declarations need the lock. */

/* The fast path's packets that the native MPI has not sent yet. An operation that continues its call waits for them. */
extern int tutti_fast_path_unsent_count;

/* Adds an operation, which begins with the next advance or poll. */
void tutti_operation_add(tutti_operation *operation);

/* Advances the operations that are new or had an event, and handles the packets in shared memory. Never enters the
 * native MPI's progress. */
void tutti_engine_advance(void);

/* The same, but also polls the native MPI. Returns whether a packet arrived or a request completed. */
bool tutti_engine_poll(bool from_hook);

/* Whether no operation is in progress. */
bool tutti_engine_is_idle(void);

/* Called once in each blocking call. A call that finds its packets in shared memory never waits, but the program's own
 * requests still depend on it for their progress. */
void tutti_engine_drive_native_progress(void);
