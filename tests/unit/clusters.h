/* What the tests of src/topology share: cmocka, clusters from text, and temporary directories. */
#pragma once

#include "topology/layout.h"

#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static inline tutti_cluster parse_cluster(const char *text)
{
    tutti_cluster cluster = {};
    tutti_error error;
    if (tutti_cluster_parse(&cluster, text, strlen(text), "test.conf", &error)) fail_msg("%s", error.message);
    return cluster;
}

/* Returns the hosts of `placement`, as the first vertices, with their ancestors. */
static inline tutti_cluster extract_placement(const tutti_cluster *whole, const char *placement, int *host_count)
{
    tutti_cluster part = {};
    int *vertices;
    assert_int_equal(tutti_cluster_parse_placement(whole, placement, &vertices, host_count, nullptr), TUTTI_OK);
    assert_int_equal(tutti_cluster_restrict(&part, whole, vertices, *host_count, nullptr), TUTTI_OK);
    free(vertices);
    return part;
}

static inline void assert_cluster_text(const tutti_cluster *cluster, const char *expected)
{
    char *text = tutti_cluster_format(cluster);
    assert_string_equal(text, expected);
    free(text);
}

static inline void assert_message_contains(const tutti_error *error, const char *expected)
{
    if (!strstr(error->message, expected)) fail_msg("'%s' lacks '%s'", error->message, expected);
}

static inline int remove_directory_entry(const char *path, const struct stat *, int, struct FTW *)
{
    return remove(path);
}

/* Returns 0 on success. */
static inline int remove_directory(const char *path)
{
    return nftw(path, remove_directory_entry, 8, FTW_DEPTH | FTW_PHYS);
}
