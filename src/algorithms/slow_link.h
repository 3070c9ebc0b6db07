/* The layout that a plan for a slow link is built on. */
#pragma once

#include "algorithms/plan.h"

#include <string.h>

/* Makes `slow` a view of `layout` in which `link` has its lower rate. It shares all arrays but the nodes with `layout`,
 * so the order of the ranks stays. Returns false if memory runs out. */
[[nodiscard]] static inline bool tutti_slow_layout_create(tutti_layout *slow, const tutti_layout *layout,
                                                          tutti_slow_link link)
{
    *slow = *layout;
    slow->node = malloc(layout->node_count * sizeof *slow->node);
    if (!slow->node) return false;

    memcpy(slow->node, layout->node, layout->node_count * sizeof *slow->node);
    tutti_link *changed = &slow->node[link.node].link;
    changed->rate = link.rate;
    changed->flow_rate = MIN(changed->flow_rate, changed->rate);
    return true;
}

/* Also accepts a zeroed layout. */
static inline void tutti_slow_layout_free(tutti_layout *slow)
{
    free(slow->node);
}
