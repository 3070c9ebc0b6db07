/* Reading a recording, or any square Matrix Market file of bytes between ranks. A negative entry, as in the
 * matrix of a solver, counts by its magnitude. */
#pragma once

#include "mapping/graph.h"

typedef struct {
    tutti_traffic_graph graph;
    char **host;    /* by rank; null if the file names no hosts */
    double seconds; /* the duration of the recorded run, or zero */
} tutti_recording;

/* Free `recording` even after a failure. tutti_recording_parse overwrites `text`. */
tutti_status tutti_recording_parse(tutti_recording *recording, char *text, const char *origin, tutti_error *error);
tutti_status tutti_recording_read(tutti_recording *recording, const char *path, tutti_error *error);
void tutti_recording_free(tutti_recording *recording);
