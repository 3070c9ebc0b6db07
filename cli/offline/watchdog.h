/* The sidecar that explains why tutti has not started; see pmpi/watchdog_client.h. */
#pragma once

/* Starts the watchdog for this process, which is about to execute `program`. `cause` ends a sentence about the program,
 * or is null. If the system allows no sidecar, there is no watchdog. */
void tutti_watchdog_start(const char *program, const char *cause, bool expects_report);
