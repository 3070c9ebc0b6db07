/* Ending the job with a message that reaches the user. */
#pragma once

/* Writes "tutti: " and the message to standard error as one line, and ends all ranks with `exit_code`. */
[[noreturn, gnu::cold, gnu::format(printf, 2, 3)]] void tutti_abort_job(int exit_code, const char *format, ...);
