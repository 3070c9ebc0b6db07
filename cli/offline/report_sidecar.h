/* Starts the report monitor beside the first rank. */
#pragma once

/* A failure is silent: the report then has no source lines, and after a crash only its checkpoint file remains. */
void tutti_report_sidecar_start(void);
