/* Subsets of ranks, as ascending arrays, in colexicographic order: the order of their bit masks. Two subsets keep their
 * order when both gain the same member, and subsets with the same last member are consecutive. */
#pragma once

#include "util/base.h"

/* Returns C(n, k), which saturates at INT_MAX, and is zero unless 0 <= k <= n. */
int tutti_binomial(int n, int k);

/* Sets `members` to the first subset: 0 .. size - 1. */
void tutti_subset_init(int *members, int size);

/* Advances to the next subset of 0 .. n - 1. Returns false after the last. */
bool tutti_subset_advance(int *members, int size, int n);

/* Returns the index of the subset without members[skipped_index], or of the whole subset if that is -1. */
int tutti_subset_get_index(const int *members, int size, int skipped_index);

/* Returns the index of `member` in `members`, or -1. */
int tutti_subset_find(const int *members, int size, int member);
