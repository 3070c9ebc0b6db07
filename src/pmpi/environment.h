/* Checking the environment that a rank got from its launcher. */
#pragma once

/* After MPI_Init. Warns if Slurm started several tasks and each has become a job of its own. */
void tutti_environment_check_size(void);
