/* Line plots as SVG images. */
#pragma once

#include "util/units.h"

/* Points that are not finite, or not positive on a logarithmic axis, are omitted. */
typedef struct {
    const char *name; /* null omits the series from the legend */
    const double *x, *y;
    int count;
    int colour;     /* an index for tutti_svg_get_colour; series may share one */
    bool is_dashed; /* a dashed line has no markers at its points */
} tutti_series;

typedef struct {
    const char *label;
    tutti_dimension dimension; /* of the tick labels; TUTTI_NUMBER for plain numbers */
    bool is_logarithmic;
} tutti_plot_axis;

typedef struct {
    const char *title;
    tutti_plot_axis x, y; /* a linear y axis starts at zero */
    const tutti_series *series;
    int count;
} tutti_plot;

/* Atomically writes one image with `count` plots stacked vertically. */
tutti_status tutti_plot_write(const char *path, const tutti_plot *plots, int count, tutti_error *error);
