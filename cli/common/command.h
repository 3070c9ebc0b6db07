/* The interface of a subcommand, and helpers for all subcommands. Options are parsed with argp. */
#pragma once

#include "preload/builds.h"
#include "util/base.h"

/* A subcommand is a function tutti_command_NAME of this type, listed in cli/main.c. It returns the exit code. */
typedef int tutti_command(int argc, char **argv);

/* Returns the exit code for `status`. If that is a failure, prints the message of `error`. */
int tutti_command_exit(tutti_status status, const tutti_error *error);

/* Returns the path of `file` in the library directory of this installation, or null. The caller frees it. */
char *tutti_library_get_path(const char *file);

/* Lists the builds of this installation, the default one first. */
tutti_build_list tutti_installation_list_builds(void);

/* A path under /proc through which any process of this user can open a descriptor's file while its owner runs. */
typedef struct {
    char text[64];
} tutti_descriptor_path;

/* Creates an empty file in memory and returns its close-on-exec descriptor. On failure, returns -1 and sets errno. */
int tutti_memory_descriptor_create(tutti_descriptor_path *path);
