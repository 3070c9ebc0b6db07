/* The observers, to which observer.c passes each call. */
#pragma once

#include "pmpi/observer.h"

/* The return address of the Fortran call that this thread is making through MPICH's bindings, or null.
 * The library is preloaded, so its thread-local variables can use the fastest model. */
extern _Thread_local const void *tutti_fortran_return_address [[gnu::tls_model("initial-exec")]];

/* For --report. The second applies if the first has set `call->entry_time`. */
void tutti_timing_enter(tutti_mpi_call *call);
void tutti_timing_leave(const tutti_mpi_call *call);

/* For --survive, on rank 0. The other two functions apply once tutti_supervision_attach has returned true. */
bool tutti_supervision_attach(void);
void tutti_supervision_enter(tutti_mpi_call *call);
void tutti_supervision_leave(const tutti_mpi_call *call);

/* For --hang-seconds. The start is collective, and follows MPI_Init. The others apply once it has returned true. */
bool tutti_progress_start(void);
void tutti_progress_enter(const tutti_mpi_call *call);
void tutti_progress_leave(const tutti_mpi_call *call, int error);

/* For --record, --learn and --report. Starts recording after MPI_Init, if the settings ask for it. */
void tutti_recording_start(void);

/* These two apply while tutti_peer_traffic is set. */
void tutti_recording_enter(tutti_mpi_call *call);
void tutti_recording_leave(const tutti_mpi_call *call, int error);
