/* Rank 0 creates a file without a name, and the other ranks open it through /proc. Equal host names do not prove one
 * machine, so they check that it is the same file, and that it holds rank 0's token. */
#include "transport/shm_segment.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    uint64_t token, device, inode;
    int process_id;
    int descriptor; /* -1 if the file could not be created */
} shm_handle;

/* The file has `bytes` for the ranks, followed by the token. */
static shm_handle create_file(size_t bytes)
{
    const shm_handle failure = {.descriptor = -1};
    uint64_t token;
    struct rlimit limit; /* growing a file past it would raise SIGXFSZ */
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < bytes + sizeof token) return failure;
    if (getrandom(&token, sizeof token, GRND_NONBLOCK) != sizeof token) return failure;
    token |= 1;

    int descriptor = open("/dev/shm", O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (descriptor < 0) return failure;

    struct stat file_status;
    if (pwrite(descriptor, &token, sizeof token, (off_t)bytes) != sizeof token ||
        fstat(descriptor, &file_status) != 0) {
        close(descriptor);
        return failure;
    }
    return (shm_handle){token, file_status.st_dev, file_status.st_ino, getpid(), descriptor};
}

/* Returns a descriptor, or -1. */
static int open_file(const shm_handle *handle, size_t bytes)
{
    if (handle->descriptor < 0) return -1;

    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", handle->process_id, handle->descriptor);
    struct stat file_status;
    if (stat(path, &file_status) != 0) return -1;
    if (file_status.st_dev != handle->device || file_status.st_ino != handle->inode) return -1;

    int descriptor = open(path, O_RDWR | O_CLOEXEC);
    if (descriptor < 0) return -1;

    uint64_t token = 0;
    if (pread(descriptor, &token, sizeof token, (off_t)bytes) == sizeof token && token == handle->token)
        return descriptor;
    close(descriptor);
    return -1;
}

bool tutti_shm_segment_map(tutti_shm_mapping *mapping, MPI_Comm host_comm, size_t part_bytes)
{
    int rank, rank_count;
    PMPI_Comm_rank(host_comm, &rank);
    PMPI_Comm_size(host_comm, &rank_count);
    *mapping = (tutti_shm_mapping){};
    if (rank_count == 1) return true;

    size_t bytes = rank_count * part_bytes;
    shm_handle handle = {};
    if (rank == 0) handle = create_file(bytes);
    PMPI_Bcast(&handle, sizeof handle, MPI_BYTE, 0, host_comm);
    int descriptor = rank == 0 ? handle.descriptor : open_file(&handle, bytes);
    PMPI_Barrier(host_comm); /* rank 0 must keep its descriptor until all have opened it */
    if (descriptor < 0) return false;

    /* Each rank backs its own part, so that those pages lie in the memory of its socket. */
    void *memory = MAP_FAILED;
    if (posix_fallocate(descriptor, (off_t)(rank * part_bytes), (off_t)part_bytes) == 0)
        memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    close(descriptor);
    if (memory == MAP_FAILED) return false;

    *mapping = (tutti_shm_mapping){memory, bytes, handle.token};
    return true;
}

void tutti_shm_segment_prefault(void *address, size_t bytes)
{
    constexpr int POPULATE_WRITE = 23; /* since Linux 5.14, and missing from older headers */
    size_t page_offset = (uintptr_t)address % (size_t)getpagesize();
    madvise((char *)address - page_offset, page_offset + bytes, POPULATE_WRITE);
}

void tutti_shm_segment_unmap(tutti_shm_mapping *mapping)
{
    if (mapping->memory) munmap(mapping->memory, mapping->bytes);
    *mapping = (tutti_shm_mapping){};
}
