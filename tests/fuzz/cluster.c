/* Fuzzes the cluster reader. An accepted cluster must give a layout, and must parse again after it is formatted. */
#include "topology/layout.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);

/* Returns whether `data` may hold an Include statement, which would read this machine's files. After a backslash, which
 * continues a line, the keyword's letters need not be adjacent. */
static bool may_include(const uint8_t *data, size_t bytes)
{
    static const char KEYWORD[] = "include";
    size_t matched_count = 0;
    for (size_t i = 0; i < bytes && KEYWORD[matched_count]; i++) {
        int lower_case = data[i] | ' ';
        if (lower_case == KEYWORD[matched_count])
            matched_count++;
        else if (!memchr(data, '\\', i + 1))
            matched_count = lower_case == KEYWORD[0] ? 1 : 0;
    }
    return !KEYWORD[matched_count];
}

static void check_layout(const tutti_cluster *cluster)
{
    int *vertex_of_rank, rank_count;
    if (tutti_cluster_parse_placement(cluster, "cyclic:1", &vertex_of_rank, &rank_count, nullptr)) abort();

    tutti_layout layout;
    if (tutti_layout_create(&layout, cluster, vertex_of_rank, rank_count, nullptr)) abort();
    if (layout.host_count != rank_count) abort();

    tutti_layout_free(&layout);
    free(vertex_of_rank);
}

static void check_round_trip(const tutti_cluster *cluster)
{
    char *text = tutti_cluster_format(cluster);
    if (!text) abort();

    tutti_cluster reparsed = {};
    if (tutti_cluster_parse(&reparsed, text, strlen(text), "written.conf", nullptr) == TUTTI_INVALID) abort();
    tutti_cluster_free(&reparsed);
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    if (may_include(data, bytes)) return 0;

    tutti_cluster cluster = {};
    if (tutti_cluster_parse(&cluster, (const char *)data, bytes, "fuzz.conf", nullptr)) return 0;

    check_layout(&cluster);
    check_round_trip(&cluster);
    tutti_cluster_free(&cluster);
    return 0;
}
