/* Bisects one group of ranks. */
#pragma once

#include "util/random.h"

#include <stdio.h>

#ifdef TUTTI_SCOTCH
#include <scotch.h> /* needs stdio.h */
typedef SCOTCH_Num tutti_cut_integer;
#else
typedef int tutti_cut_integer;
#endif

/* The subgraph of a group in Scotch's format, and each member's side: 0 or 1. */
typedef struct {
    int count;
    tutti_cut_integer *first, *peer, *weight, *side;
} tutti_cut_graph;

/* Sets graph->side so that about `left_count` members are on side 0. Returns false if out of memory. */
bool tutti_cut_bisect(const tutti_cut_graph *graph, int left_count, tutti_random *random);

/* Replaces the cut, which has `left_count` members on side 0, with a planar one of no greater weight, if it finds one.
 * `scratch` has four entries for each member. */
void tutti_cut_flatten(const tutti_cut_graph *graph, int left_count, tutti_random *random, tutti_cut_integer *scratch);
