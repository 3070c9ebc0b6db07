/* The cluster as a value: named hosts and switches, each with the link to its parent. */
#pragma once

#include "util/base.h"

#include <stdio.h>

/* A full-duplex link. In a tutti_cluster, a parameter of zero is unknown. */
typedef struct {
    double rate;        /* bytes per second in each direction */
    double latency;     /* seconds from one end to the other */
    double buffer;      /* bytes that a switch port on the link can queue; unknown counts as unlimited */
    double overhead;    /* CPU seconds that a host spends on each message; stored but unused for a switch */
    double flow_rate;   /* hosts only: the cap on one connection, in bytes per second; zero for no cap */
    double copy_rate;   /* hosts only: bytes per second that one rank copies in memory */
    double memory_rate; /* hosts only: bytes per second that all ranks together read and write */
} tutti_link;

/* A host or a switch. */
typedef struct {
    const char *name;
    int parent; /* -1 for none. Several vertices without a parent are children of an implicit root switch. */
    bool is_host;
    tutti_link link; /* to the parent */
} tutti_vertex;

/* A zero-initialized cluster is empty. */
typedef struct {
    tutti_vertex *vertices;
    int vertex_count;
    int next_switch_number; /* the first number that tutti_cluster_add_switch() has not tried */
    size_t capacity;        /* of `vertices` */
    void *names;            /* a tsearch() tree from names to vertex indices; it owns the names */
} tutti_cluster;

constexpr size_t TUTTI_MAX_CLUSTER_FILE_BYTES = 64 * TUTTI_MIB; /* with all included files */

void tutti_cluster_free(tutti_cluster *cluster);

/* Sets `*vertex` to the host or switch called `name`, which is added if it is missing. Hosts and switches have separate
 * name spaces. Host names ignore case, as in DNS; switch names do not, as in Slurm. */
tutti_status tutti_cluster_add(tutti_cluster *cluster, const char *name, bool is_host, int *vertex, tutti_error *error);

/* Returns the index of the host or switch called `name`, or -1. */
int tutti_cluster_find(const tutti_cluster *cluster, const char *name, bool is_host);

/* Adds a switch below `parent`, and names it "sN" with the first unused N. */
tutti_status tutti_cluster_add_switch(tutti_cluster *cluster, int parent, int *vertex, tutti_error *error);

/* If several vertices have no parent, adds a switch as the parent of all of them. */
tutti_status tutti_cluster_join_roots(tutti_cluster *cluster, tutti_error *error);

/* Copies the vertices of `whole` that `hosts` lists, and their ancestors, into the empty cluster `part`. The hosts
 * become its first vertices, in order of first occurrence, and `hosts` is overwritten with their new indices.
 * A null `hosts` stands for vertices 0 .. host_count - 1. */
tutti_status tutti_cluster_restrict(tutti_cluster *part, const tutti_cluster *whole, int *hosts, int host_count,
                                    tutti_error *error);

/* Copies each known link parameter of `source` to the vertex of `cluster` that has the same name. */
void tutti_cluster_overlay(tutti_cluster *cluster, const tutti_cluster *source);

/* Finds a host by its full name, or by its short name if `name` or the cluster has no domain. */
tutti_status tutti_cluster_find_host(const tutti_cluster *cluster, const char *name, int *vertex, tutti_error *error);

/* Sets `*vertex_of_rank`, which the caller frees, from `placement`. That is "block:N" or "cyclic:N" (N ranks on every
 * host, with the hosts in natural order of their names), indices into that order such as "0,1,1,0", or a host list with
 * one name for each rank. */
tutti_status tutti_cluster_parse_placement(const tutti_cluster *cluster, const char *placement, int **vertex_of_rank,
                                           int *rank_count, tutti_error *error);

/* These read the format of docs/cluster-file.md into an empty cluster, which stays empty on failure.
 * `origin` names `text` in error messages, and is the base for the paths of Include lines. */
tutti_status tutti_cluster_read(tutti_cluster *cluster, const char *path, tutti_error *error);
tutti_status tutti_cluster_parse(tutti_cluster *cluster, const char *text, size_t bytes, const char *origin,
                                 tutti_error *error);

/* Writes that format, with four significant digits. The caller checks `stream` for errors. */
tutti_status tutti_cluster_write(const tutti_cluster *cluster, FILE *stream, tutti_error *error);

/* Returns the same text as a string that the caller frees, or null if allocation fails. */
char *tutti_cluster_format(const tutti_cluster *cluster);
