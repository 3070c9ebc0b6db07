/* Ranks write their shares into rank 0's temporary file or, unless all can do so safely, send them to rank 0. */
#include "coded/parallel_output.h"

#include "comm/context.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

static char temporary_path[PATH_MAX]; /* on all ranks; empty if the output is written directly */

/* The temporary file is as large as the result, so an interrupted job must not leave it. */
static void remove_temporary_and_exit(int signal_number)
{
    unlink(temporary_path);
    signal(signal_number, SIG_DFL);
    raise(signal_number);
}

static tutti_status fail_write(const tutti_parallel_output *output, tutti_error *error)
{
    return tutti_fail(error, TUTTI_IO, "cannot write %s: %s", output->name, strerror(errno));
}

/* Preallocates the file, so that a full disk is detected before the work is done. */
static tutti_status open_on_root(tutti_parallel_output *output, size_t bytes, tutti_error *error)
{
    tutti_status status = tutti_output_open(&output->root_output, output->name, error);
    output->file = output->root_output.file;
    if (status || !output->root_output.temporary_path) return status;

    snprintf(temporary_path, sizeof temporary_path, "%s", output->root_output.temporary_path);
    if (bytes && fallocate(fileno(output->file), 0, 0, bytes) && errno != EOPNOTSUPP) return fail_write(output, error);
    return TUTTI_OK;
}

/* An NFS client writes whole pages, and so would overwrite the shares of adjacent ranks. */
static bool is_on_nfs(FILE *file)
{
    struct statfs file_system;
    return fstatfs(fileno(file), &file_system) == 0 && file_system.f_type == NFS_SUPER_MAGIC;
}

tutti_status tutti_parallel_output_open(tutti_parallel_output *output, const char *path, size_t total_bytes,
                                        tutti_error *error)
{
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    *output = (tutti_parallel_output){.name = path};
    signal(SIGXFSZ, SIG_IGN); /* a limit on file size is then an error like a full disk */
    signal(SIGINT, remove_temporary_and_exit);
    signal(SIGTERM, remove_temporary_and_exit);

    tutti_status status =
        tutti_status_agree(MPI_COMM_WORLD, rank ? TUTTI_OK : open_on_root(output, total_bytes, error), error);
    if (status) return status;
    MPI_Bcast(temporary_path, sizeof temporary_path, MPI_CHAR, 0, MPI_COMM_WORLD);
    if (rank) output->file = fopen(temporary_path, "r+e");

    int is_relayed = !output->file || is_on_nfs(output->file);
    MPI_Allreduce(MPI_IN_PLACE, &is_relayed, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
    output->is_relayed = is_relayed;
    return TUTTI_OK;
}

/* Does nothing if `status` is already a failure. */
static tutti_status write_block(tutti_parallel_output *output, tutti_status status, const char *block, size_t bytes,
                                tutti_error *error)
{
    if (status) return status;
    return fwrite(block, 1, bytes, output->file) < bytes ? fail_write(output, error) : TUTTI_OK;
}

/* Rank 0 receives each share up to its empty block, also after a failure, so that no sender blocks. */
static tutti_status write_relayed_shares(tutti_parallel_output *output, tutti_status status, char *block,
                                         tutti_error *error)
{
    int rank_count;
    MPI_Comm_size(MPI_COMM_WORLD, &rank_count);
    for (int sender = 1; sender < rank_count; sender++) {
        int bytes;
        do {
            MPI_Status mpi_status;
            MPI_Recv(block, TUTTI_OUTPUT_BLOCK_BYTES, MPI_BYTE, sender, 0, MPI_COMM_WORLD, &mpi_status);
            MPI_Get_count(&mpi_status, MPI_BYTE, &bytes);
            status = write_block(output, status, block, bytes, error);
        } while (bytes > 0);
    }
    return status;
}

static void send_share(tutti_block_read_function *read_block, void *context, char *block)
{
    size_t bytes;
    do {
        bytes = read_block(context, block);
        MPI_Ssend(block, (int)bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    } while (bytes > 0);
}

tutti_status tutti_parallel_output_write(tutti_parallel_output *output, size_t local_bytes,
                                         tutti_block_read_function *read_block, void *context, tutti_error *error)
{
    static char block[TUTTI_OUTPUT_BLOCK_BYTES];
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    uint64_t end = local_bytes;
    MPI_Scan(MPI_IN_PLACE, &end, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);

    tutti_status status = TUTTI_OK;
    if (rank != 0 && output->is_relayed) {
        send_share(read_block, context, block);
    } else {
        if (rank != 0 && fseeko(output->file, end - local_bytes, SEEK_SET)) status = fail_write(output, error);
        while (!status) {
            size_t bytes = read_block(context, block);
            if (bytes == 0) break;
            status = write_block(output, status, block, bytes, error);
        }
        if (output->is_relayed) status = write_relayed_shares(output, status, block, error);
    }
    return tutti_status_agree(MPI_COMM_WORLD, status, error);
}

tutti_status tutti_parallel_output_close(tutti_parallel_output *output, tutti_status status, tutti_error *error)
{
    if (output->file && output->file != output->root_output.file) {
        bool is_closed = fclose(output->file) == 0;
        if (!is_closed && !status) status = fail_write(output, error);
    }
    status = tutti_status_agree(MPI_COMM_WORLD, status, error);

    status = tutti_output_close(&output->root_output, status, error);
    return tutti_status_agree(MPI_COMM_WORLD, status, error);
}
