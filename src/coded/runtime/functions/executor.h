/* The executor, for the library's own tasks. */
#pragma once

#include "coded/runtime/functions/client.h"

/* tutti_executor_create without its checks: tasks that are short need no keepalive thread. */
[[nodiscard]] tutti_status tutti_executor_open(tutti_team *team, tutti_executor_options options,
                                               tutti_executor **created, tutti_error *error);
