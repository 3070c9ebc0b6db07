/* The candidates for a selection key: the cost model's choice, and the alternatives that trials compare it with.
 * All are pure functions of the key. */
#pragma once

#include "autotune/choice_cache.h"
#include "autotune/selection_key.h"

constexpr int TUTTI_MAX_ALTERNATIVES = 8;

/* Sets `*choice` to the cost model's choice after `call_count` calls, which set the planning budget. `override` may be
 * nullptr. Returns false if memory runs out. */
[[nodiscard]] bool tutti_candidates_get_model_choice(tutti_choice_cache *cache, const tutti_selection_key *key,
                                                     const tutti_override *override, uint64_t call_count,
                                                     tutti_choice *choice);

/* Lists the fallbacks for `model_choice`, and then the cheapest other plans. Returns their number, or -1 if memory runs
 * out. */
int tutti_candidates_list_alternatives(tutti_choice_cache *cache, const tutti_selection_key *key,
                                       const tutti_choice *model_choice, uint64_t call_count,
                                       tutti_choice alternatives[TUTTI_MAX_ALTERNATIVES]);

/* Changes the segment size of `choice`. Returns false if its plan does not allow that size or would be the same. */
bool tutti_candidates_resize_segments(const tutti_selection_key *key, size_t segment_bytes, tutti_choice *choice);

/* Tests the hypothesis that the link above `node` makes the calls take `slowdown` times their predicted time. Sets
 * `*choice` to the best plan for that case, or its algorithm to nullptr if the link has no effect on `key`. Returns
 * false if memory runs out. */
[[nodiscard]] bool tutti_candidates_plan_for_slow_link(const tutti_selection_key *key, int node, double slowdown,
                                                       uint64_t call_count, tutti_choice *choice);
