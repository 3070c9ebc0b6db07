/* Drawing a cluster as a tree, with the root at the left and a row for each host. */
#pragma once

#include "topology/layout.h"

/* An annotation of the link from a node to its parent. */
typedef struct {
    char label[48]; /* may be empty */
    double load;    /* from 0 to 1: the fraction of the link that is drawn in the warning colour */
} tutti_link_note;

/* Computes the size of the drawing in pixels. */
void tutti_topology_svg_get_size(const tutti_cluster *cluster, const tutti_layout *layout, double *width,
                                 double *height);

/* Draws into an open image, with the upper left corner at (x, y). `notes` is indexed by node, or is null. */
void tutti_topology_svg_draw(FILE *out, double x, double y, const tutti_cluster *cluster, const tutti_layout *layout,
                             const tutti_link_note *notes);
