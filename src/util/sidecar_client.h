/* The program's side of a sidecar, which is a process that `tutti run` starts beside it; see cli/offline/sidecar.h.
 * Needs no MPI. */
#pragma once

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>

/* Opens the file that a sidecar shares, for reading and writing. Returns -1 if there is no such sidecar.
 *
 * The environment variable `variable` holds the file's inode, followed by its path under /proc. The inode shows that
 * the path does not belong to a later process with the sidecar's pid. */
static inline int tutti_sidecar_open(const char *variable)
{
    const char *address = getenv(variable);
    if (!address) return -1;

    char *path;
    unsigned long long inode = strtoull(address, &path, 10);
    struct stat file_status;
    if (stat(path, &file_status) || file_status.st_ino != inode) return -1;

    bool is_anonymous = S_ISFIFO(file_status.st_mode) || (S_ISREG(file_status.st_mode) && file_status.st_nlink == 0);
    return is_anonymous ? open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK) : -1;
}
