/* Keeping the native MPI out of a hang in MPI_Finalize that tutti's own messages would make more likely. */
#pragma once

/* Comes before tutti starts, so that its part of MPI_Finalize comes after all of tutti's. */
void tutti_finalize_prepare(void);

/* Called on all ranks of a job that spans hosts, or on none. */
void tutti_finalize_guard(void);
