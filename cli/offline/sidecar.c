/* Starting a sidecar with a double fork. */
#include "offline/sidecar.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static bool is_kept(const tutti_sidecar *sidecar, int descriptor)
{
    for (int i = 0; i < sidecar->kept_count; i++)
        if (descriptor == sidecar->kept_descriptors[i]) return true;
    return descriptor == STDERR_FILENO || descriptor == sidecar->shared_descriptor;
}

/* Launchers wait until the descriptors that they gave a rank are closed. */
static void close_other_descriptors(const tutti_sidecar *sidecar, int program)
{
    DIR *directory = opendir("/proc/self/fd");
    if (!directory) _exit(EXIT_FAILURE);

    for (struct dirent *entry = readdir(directory); entry; entry = readdir(directory)) {
        if (*entry->d_name == '.') continue;

        int descriptor = (int)strtol(entry->d_name, nullptr, 10);
        if (descriptor != program && descriptor != dirfd(directory) && !is_kept(sidecar, descriptor)) close(descriptor);
    }
    closedir(directory);
}

/* Writes the shared file's address to `address_pipe`, unless /proc does not lead to that file. */
[[noreturn]] static void run_sidecar(const tutti_sidecar *sidecar, int program, int address_pipe)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), sidecar->shared_descriptor);

    struct stat file_status;
    if (access(path, R_OK | W_OK) || fstat(sidecar->shared_descriptor, &file_status)) _exit(EXIT_FAILURE);
    dprintf(address_pipe, "%llu%s", (unsigned long long)file_status.st_ino, path);

    close_other_descriptors(sidecar, program);
    sidecar->run(program, sidecar->argument);
    _exit(EXIT_SUCCESS);
}

bool tutti_sidecar_start(const tutti_sidecar *sidecar)
{
    unsetenv(sidecar->variable);
    int program = (int)syscall(SYS_pidfd_open, getpid(), 0);
    if (program < 0) return false;

    int pipe_ends[2];
    if (pipe2(pipe_ends, O_CLOEXEC)) {
        close(program);
        return false;
    }

    pid_t child = fork();
    if (!child) {
        if (!fork()) run_sidecar(sidecar, program, pipe_ends[1]);
        _exit(EXIT_SUCCESS);
    }
    close(program);
    close(pipe_ends[1]);
    if (child > 0) waitpid(child, nullptr, 0);

    char address[96] = "";
    bool has_started = read(pipe_ends[0], address, sizeof address - 1) > 0;
    close(pipe_ends[0]);
    return has_started && !setenv(sidecar->variable, address, true);
}
