/* One seeded random collective call with random datatypes. It computes each expected word independently, and also
 * checks the gaps between blocks. STRESS_MIXED_SIZES  The element size differs between ranks. MPI allows that, but Open
 * MPI's native Bcast and Allgatherv then fail, so it is for runs that force tutti's algorithms. STRESS_KINDS=N Only N
 * different calls are drawn, which repeat with new data. */
#pragma once

#include <mpi.h>
#include <stdint.h>

typedef enum { BLOCKING, NONBLOCKING, PERSISTENT } call_form;
typedef struct call call;

/* Makes the call that all ranks of `comm` draw from `seed`. A persistent call is not started.
 * If tutti is certain to handle it (`is_handled`), its datatypes are freed at once, which breaks Open MPI's native
 * pending calls. Otherwise it is non-blocking instead of persistent, since MPICH 4.0's native persistent calls fail. */
call *call_create(MPI_Comm comm, uint64_t seed, int max_bytes, call_form form, bool is_handled, MPI_Request *request);

bool call_is_handled(const call *self);
bool call_is_persistent(const call *self);

/* Aborts the job unless the buffers are correct, and then restores their initial content. */
void call_check(call *self);
void call_free(call *self);
