/* Reductions whose order of additions does not depend on the network, for reproducible sums. */
#pragma once

#include "algorithms/plan.h"

/* Both add ranks 0 and 1, 2 and 3 and so on, then those sums in pairs: the same binary tree for every element,
 * collective and root. */
tutti_build_function tutti_butterfly_build, tutti_halving_build;

/* Returns the one of those two that suits the reduction `problem`. */
tutti_choice tutti_fixed_order_choose(const tutti_problem *problem);

constexpr int TUTTI_MAX_FIXED_ORDER_CHOICES = 3;

/* Lists all their variants that apply, with rough costs, and returns the count. */
int tutti_fixed_order_list_choices(const tutti_problem *problem, tutti_choice choices[TUTTI_MAX_FIXED_ORDER_CHOICES]);

/* For layouts with one rank on each host. It sends no partial sums: each element's owner receives all its terms. */
tutti_cost_function tutti_owner_reduce_estimate_cost;
tutti_build_function tutti_owner_reduce_build;

static inline bool tutti_choice_is_owner_reduce(const tutti_choice *choice)
{
    return choice->algorithm->build == tutti_owner_reduce_build;
}

/* Returns whether every owner can store all terms of its slice. */
bool tutti_owner_reduce_fits_scratch(const tutti_problem *problem);
