/* Slurm's task count, as a rank finds it in MPI_Init. */
#include "pmpi/environment.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static long get_slurm_task_count(void)
{
    const char *text = getenv("SLURM_STEP_NUM_TASKS");
    if (!text) text = getenv("SLURM_NTASKS");
    return text ? strtol(text, nullptr, 10) : 1;
}

void tutti_environment_check_size(void)
{
    int rank_count;
    PMPI_Comm_size(MPI_COMM_WORLD, &rank_count);

    long task_count = get_slurm_task_count();
    bool is_from_mpiexec = getenv("OMPI_COMM_WORLD_SIZE") || getenv("MPI_LOCALNRANKS");
    const char *task = getenv("SLURM_PROCID");
    bool is_first_task = !task || !strcmp(task, "0");
    if (rank_count > 1 || task_count <= 1 || is_from_mpiexec || !is_first_task) return;

    fprintf(stderr,
            "tutti: Slurm has %ld tasks for this job, but each is alone in its MPI_COMM_WORLD; start it with "
            "'tutti launch', or give srun the --mpi= plugin of this MPI\n",
            task_count);
}
