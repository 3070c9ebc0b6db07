/* Executes a multicast plan. */
#pragma once

#include "coded/runtime/shuffle/packets.h"

/* Collective. Fills every receiver's terms, and sets the traffic counters of `report`. */
[[nodiscard]] tutti_status tutti_multicast_plan_execute(tutti_multicast_plan *plan, tutti_shuffle_report *report,
                                                        tutti_error *error);
