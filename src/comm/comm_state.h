/* What tutti keeps for a program's communicator. It is stored in an attribute, so it needs no context id of the native
 * MPI and does not depend on a wrapper seeing the communicator freed. */
#pragma once

#include "autotune/selection_table.h"
#include "comm/rank_group.h"
#include "transport/request_set.h"

#include <stdatomic.h>
#include <sys/queue.h>

constexpr int TUTTI_FAST_PATH_ENTRY_COUNT = 8;

/* How often calls vote on running on the devices. It is equal on all ranks. */
typedef struct {
    bool was_won;
    int lost_count;
    int skip_count; /* of further calls that hold no vote */
} tutti_vote_backoff;

/* Whether the native MPI cuts vectors into slices for a user's operation; see collectives/native_slicing.h. */
typedef enum : uint8_t {
    TUTTI_SLICING_UNKNOWN,
    TUTTI_SLICING_UNUSED,
    TUTTI_SLICING_USED,
    TUTTI_SLICING_IRRELEVANT, /* some rank's MPI_Op_free is not wrapped, so the native MPI keeps the call */
} tutti_slicing;
constexpr int TUTTI_SLICING_SIZE_COUNT = 7;

typedef struct tutti_comm_state {
    /* An intercommunicator, or a communicator of a session or with members of another job. Nothing else is then set. */
    bool is_unsupported;
    atomic_int reference_count;
    _Atomic(MPI_Comm) comm; /* MPI_COMM_NULL once the program has freed it */
    tutti_rank_group *group;

    /* See comm_id.h. */
    uint64_t id;
    uint64_t child_count; /* of communicators that were derived from this one */
    enum : uint8_t {
        TUTTI_ID_UNSET,
        TUTTI_ID_REQUESTED, /* the broadcast of `id` has been started */
        TUTTI_ID_AGREED,    /* all ranks have waited for that broadcast in the same blocking collective */
        TUTTI_ID_DERIVED,   /* computed from the parent's id, without communication */
    } id_state;             /* equal on all ranks at the start of each collective */
    bool has_id;            /* `id` is valid on this rank; protected by the engine's lock */
    bool needs_id;          /* an eager call was made without an id, so the next blocking call requests one */
    bool has_refused_call;  /* on this rank, which may have yet to repeat it */
    enum : uint8_t {
        TUTTI_EAGER_UNDECIDED,
        TUTTI_EAGER_NATIVE, /* some ranks may be waiting for the others in an eager call of the native MPI */
        TUTTI_EAGER_ALLOWED,
    } eager_state; /* who runs eager calls; equal on all ranks */
    tutti_pending_request id_request;
    uint64_t *pair_numbers; /* see engine/call_id.h; nullptr until they are needed */

    tutti_selection_table selection;
    tutti_vote_backoff device_votes;
    tutti_slicing native_slicing[2][2][TUTTI_SLICING_SIZE_COUNT]; /* by whether the call is a Reduce, and commutes */
    uint64_t announced_bytes; /* of a Bcast's body, from its opening until it is dispatched; otherwise zero */

    struct tutti_fast_path_entry *fast_path_entries[TUTTI_FAST_PATH_ENTRY_COUNT]; /* each for free(), or nullptr */
    char *fast_path_scratch;            /* that the entries share; for free(), or nullptr */
    uint64_t fast_path_candidate_count; /* calls that were eligible for an entry */

    /* Non-blocking calls, protected by the engine's lock: */
    size_t running_bytes; /* the memory that those which have begun may take */
    STAILQ_HEAD(, tutti_request) queued_requests;
} tutti_comm_state;

/* The fast path entries of all communicators. */
extern atomic_size_t tutti_fast_path_total_entry_count;

/* Local. Returns false if memory runs out. */
[[nodiscard]] bool tutti_comm_states_start(void);
void tutti_comm_states_end(void);

/* Local. Returns nullptr if memory runs out. The state lives as long as its communicator or a reference does. */
tutti_comm_state *tutti_comm_state_get(MPI_Comm comm);
void tutti_comm_state_release(tutti_comm_state *state);

/* Local. All members of `parent` call this after a call that has created `child`, which may be MPI_COMM_NULL. Ranks
 * that get different children have no members in common. A `parent` of MPI_COMM_NULL stands for a session. */
void tutti_comm_state_derive(MPI_Comm parent, MPI_Comm child);

/* MPI_Comm_free may run the program's delete callbacks after tutti's, and those may still call collectives. While a
 * thread has pinned a communicator, its state outlives the attribute. */
typedef struct tutti_comm_pin {
    MPI_Comm comm;
    struct tutti_comm_attribute *attribute; /* once the native MPI has deleted it */
    struct tutti_comm_pin *outer;
} tutti_comm_pin;
void tutti_comm_pin_begin(tutti_comm_pin *pin, MPI_Comm comm);
void tutti_comm_pin_end(tutti_comm_pin *pin);
