/* A sidecar is a process that runs beside a rank. It is not the program's child or parent, so it changes neither the
 * program's signals nor its exit code. It shares one file with the program; see util/sidecar_client.h. */
#pragma once

typedef struct {
    const char *variable; /* the environment variable that receives the shared file's address */
    int shared_descriptor;
    const int *kept_descriptors; /* besides these, only standard error and `shared_descriptor` stay open */
    int kept_count;

    /* Runs in the sidecar, which exits on return. `program` is a pidfd, which becomes readable when the program exits.
     * Launchers wait until a rank's standard error is closed, so this must then return promptly. */
    void (*run)(int program, void *argument);
    void *argument;
} tutti_sidecar;

/* Starts a sidecar for this process, which is about to execute the program. Returns false if the system allows none. */
bool tutti_sidecar_start(const tutti_sidecar *sidecar);
