/* The part of tutti simulate that shows the unified scheme's trade between Map delay and shuffle load. */
#pragma once

#include "coded/math/straggler_model.h"
#include "common/plot.h"

enum { TUTTI_TRADEOFF_CURVE_COUNT = 3 };

/* The first curve is for the requested storage, and the others for larger ones. */
typedef struct {
    tutti_series series[TUTTI_TRADEOFF_CURVE_COUNT];
    char names[TUTTI_TRADEOFF_CURVE_COUNT][32];
    double delays[TUTTI_TRADEOFF_CURVE_COUNT][TUTTI_MAX_WORKERS], loads[TUTTI_TRADEOFF_CURVE_COUNT][TUTTI_MAX_WORKERS];
} tutti_tradeoff_curves;

void tutti_tradeoff_print_table(tutti_delay_model model, int worker_count, double storage);

/* The plot points into `curves`. */
tutti_plot tutti_tradeoff_create_plot(tutti_delay_model model, int worker_count, double storage,
                                      tutti_tradeoff_curves *curves);
