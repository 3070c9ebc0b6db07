/* What operators, matrix products and layers share: the workers, and the progress of the root's call. */
#pragma once

#include "coded/math/bilinear.h"
#include "coded/runtime/functions/service.h"
#include "coded/runtime/mailbox.h"
#include "coded/runtime/throttle.h"

struct tutti_team {
    MPI_Comm comm;
    int worker_count;
    tutti_team_options options;
    tutti_interrupt interrupt;
    tutti_mailbox *mailbox;    /* on the root only */
    bool has_served;           /* on a worker only */
    bool has_pending_messages; /* `comm` must not be freed, since its context could be reused */
    long product_count, next_slot;
    tutti_progress progress;
    bool *is_late; /* by rank; `progress.late` points here */
    double start_time, last_watch_time;
    tutti_throttle throttle;
    tutti_registry registry;
    tutti_service *service;  /* on the root only; it runs the functions of a team without workers */
    double max_call_seconds; /* of a function; a redundant call may take as long when the team is freed */
    void *failure;           /* for tutti_team_take_failure */
    size_t failure_bytes;
};

/* Fails on a rank other than the root, and for a team that has run out of memory. */
[[nodiscard]] tutti_status tutti_team_check_root(tutti_team *team, tutti_error *error);

/* The same, but also validates `*tolerance`, and replaces 0 with the default for `element`. */
[[nodiscard]] tutti_status tutti_team_prepare_call(tutti_team *team, tutti_element element, double *tolerance,
                                                   tutti_error *error);

/* Starts the timer and the progress of a call. Fills in `progress.workers` and `progress.late`. */
void tutti_team_begin_progress(tutti_team *team, tutti_progress progress);

/* The same for a call whose result is decoded with `code`. */
void tutti_team_begin_coded_call(tutti_team *team, const char *name, const tutti_code *code);
void tutti_team_begin_bilinear_call(tutti_team *team, const tutti_bilinear *code);

/* Updates `progress.seconds` and `progress.lost`. */
void tutti_team_update_progress(tutti_team *team);

/* Call it in every wait loop. Fails on an interrupt, on a lack of memory, and when all workers are abandoned. */
[[nodiscard]] tutti_status tutti_team_check_health(tutti_team *team, tutti_error *error);

/* The same, but also updates `progress.seconds`, and calls `options.watch` once a second. */
[[nodiscard]] tutti_status tutti_team_report_progress(tutti_team *team, tutti_error *error);

/* Polls the mailbox between products, and discards the replies, which are stale. */
void tutti_team_poll(tutti_team *team);

int tutti_team_count_live_workers(const tutti_team *team);

/* Returns whether `worker` has been unresponsive for so long that no call should wait for it. */
bool tutti_team_is_worker_abandoned(const tutti_team *team, int worker);
