/* What tutti must know of the launchers' options: where each one ends, and whether it bears on placement. */
#pragma once

#include "launch/launcher.h"

/* The roles of options, as a bit mask. tutti passes an option without a role to every job that it starts. */
enum : unsigned {
    TUTTI_ROLE_RANK_COUNT = 1 << 0,
    TUTTI_ROLE_HOSTFILE = 1 << 1,
    TUTTI_ROLE_HOST_LIST = 1 << 2,
    TUTTI_ROLE_NODE_COUNT = 1 << 3,     /* srun's */
    TUTTI_ROLE_NODE_OFFSET = 1 << 4,    /* srun's */
    TUTTI_ROLE_NODE_EXCLUSION = 1 << 5, /* srun's */
    TUTTI_ROLE_TASK_LIMIT = 1 << 6,     /* srun's tasks per node, socket, core or GPU */
    TUTTI_ROLE_MAPPING = 1 << 7,        /* distributes the ranks over the hosts */
    TUTTI_ROLE_BINDING = 1 << 8,
    TUTTI_ROLE_FIXED_PLACEMENT = 1 << 9, /* ties ranks to hosts in a way that tutti does not rewrite */
    TUTTI_ROLE_SIDE_EFFECT = 1 << 10,    /* redirects a stream, writes a file or runs a command; not for helper jobs */
    TUTTI_ROLE_PROGRAM_FILE = 1 << 11,   /* a file lists the programs */
    TUTTI_ROLE_STAGING = 1 << 12,        /* the launcher copies the executable to the hosts */
    TUTTI_ROLE_DIRECTORY = 1 << 13,      /* changes the working directory */
    TUTTI_ROLE_SEARCH_PATH = 1 << 14,    /* names the program's directory, which tutti puts into its path */
    TUTTI_ROLE_PLUGIN = 1 << 15,         /* srun's --mpi */

    TUTTI_ROLE_HOSTS = TUTTI_ROLE_HOSTFILE | TUTTI_ROLE_HOST_LIST,
    TUTTI_ROLE_HOST_SELECTION =
        TUTTI_ROLE_HOSTS | TUTTI_ROLE_NODE_COUNT | TUTTI_ROLE_NODE_OFFSET | TUTTI_ROLE_NODE_EXCLUSION,
};

typedef struct {
    tutti_argument_list arguments; /* the option and its values, as the user spelled them */
    const char *value;             /* the last value, within `arguments`; empty if there is none */
    unsigned roles;
} tutti_launcher_option;

/* A zeroed list is an empty one. */
typedef struct {
    tutti_launcher_option *items;
    size_t count, capacity;
} tutti_option_list;

/* Adds the option that starts `arguments`, and returns how many of the `count` arguments belong to it. A cluster of
 * srun's short options becomes several options. An argument without a dash becomes an option without a role. */
size_t tutti_option_list_parse(tutti_option_list *list, tutti_launcher_kind kind, char *const *arguments, size_t count);

void tutti_option_list_free(tutti_option_list *list);
