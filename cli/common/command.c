/* Exit codes of subcommands, paths in the installation, and files in memory. */
#include "common/command.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

int tutti_command_exit(tutti_status status, const tutti_error *error)
{
    if (status) fprintf(stderr, "tutti: %s\n", error->message);
    return status ? EXIT_FAILURE : EXIT_SUCCESS;
}

char *tutti_library_get_path(const char *file)
{
    char *executable = realpath("/proc/self/exe", nullptr);
    if (!executable) return nullptr;

    char *path;
    int length = asprintf(&path, "%s/%s/%s", dirname(executable), TUTTI_BIN_TO_LIB, file);
    free(executable);
    return length < 0 ? nullptr : path;
}

tutti_build_list tutti_installation_list_builds(void)
{
    char *directory = tutti_library_get_path(".");
    tutti_build_list builds = directory ? tutti_builds_list(directory) : (tutti_build_list){};
    free(directory);
    return builds;
}

int tutti_memory_descriptor_create(tutti_descriptor_path *path)
{
    char process[16] = ""; /* this process's id in /proc, which differs from getpid() in a PID namespace */
    if (readlink("/proc/self", process, sizeof process - 1) < 0) return -1;

    int lowest = memfd_create("tutti", MFD_CLOEXEC);
    if (lowest < 0) return -1;
    int descriptor = fcntl(lowest, F_DUPFD_CLOEXEC, STDERR_FILENO + 1); /* a closed standard stream stays closed */
    close(lowest);

    snprintf(path->text, sizeof path->text, "/proc/%s/fd/%d", process, descriptor);
    return descriptor;
}
