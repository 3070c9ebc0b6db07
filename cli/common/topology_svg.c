/* Drawing a cluster. A link's thickness grows with its rate, which is written above it; its label is written below. */
#include "common/topology_svg.h"

#include "common/svg.h"
#include "util/units.h"

#include <math.h>
#include <string.h>

/* In pixels. A link leaves its parent's box horizontally for BEND_WIDTH, and then turns towards the child's row. */
constexpr int ROW_HEIGHT = 38;
constexpr int COLUMN_WIDTH = 230;
constexpr int BOX_WIDTH = 74;
constexpr int BOX_HEIGHT = 22;
constexpr int BEND_WIDTH = 16;
constexpr int CHARACTER_WIDTH = 8;

constexpr int BOX_CHARACTER_COUNT = 9; /* a longer name of a switch gets a smaller font */

static double get_x(const tutti_node *node)
{
    return COLUMN_WIDTH * node->depth;
}

static double get_y(const tutti_node *node)
{
    return ROW_HEIGHT * (node->first_host + node->host_count / 2.0);
}

void tutti_topology_svg_get_size(const tutti_cluster *cluster, const tutti_layout *layout, double *width,
                                 double *height)
{
    *width = 0;
    for (const tutti_node *host = layout->node; host < layout->node + layout->host_count; host++) {
        size_t label_length = strlen(cluster->vertices[host->host_vertex].name) + sizeof " (9999 ranks)";
        *width = MAX(*width, get_x(host) + BEND_WIDTH + CHARACTER_WIDTH * (double)label_length);
    }
    *height = ROW_HEIGHT * layout->host_count;
}

static void draw_link(FILE *out, const tutti_layout *layout, int index, double max_rate, const tutti_link_note *note)
{
    const tutti_node *node = &layout->node[index];
    const tutti_node *parent = &layout->node[node->parent];
    double left = get_x(parent) + BOX_WIDTH + BEND_WIDTH;
    double right = get_x(node);
    double y = get_y(node);
    double thickness = 1 + 4 * sqrt(node->link.rate / max_rate);

    fprintf(out, "<path d='M%.0f %.0fh%dV%.0f' fill='none' stroke='#999'/>\n", left - BEND_WIDTH, get_y(parent),
            BEND_WIDTH, y);
    fprintf(out, "<path d='M%.0f %.0fH%.0f' stroke='#999' stroke-width='%.1f'/>\n", left, y, right, thickness);
    tutti_svg_write_text(out, left + 6, y - 6, "font-size='11'", "%s",
                         tutti_quantity_format(node->link.rate, TUTTI_RATE).text);
    if (!note) return;

    if (note->load > 0)
        fprintf(out, "<path d='M%.0f %.0fh%.1f' stroke='%s' stroke-width='%.1f'/>\n", left, y,
                MIN(note->load, 1) * (right - left), tutti_svg_get_colour(1), thickness);
    if (*note->label) tutti_svg_write_text(out, left + 6, y + 14, "font-size='10' fill='#555'", "%s", note->label);
}

static void draw_host(FILE *out, const tutti_cluster *cluster, const tutti_layout *layout, int host)
{
    const tutti_node *node = &layout->node[host];
    double x = get_x(node), y = get_y(node);
    int rank_count = tutti_layout_count_ranks(layout, host);

    fprintf(out, "<circle cx='%.0f' cy='%.0f' r='6' fill='%s'/>\n", x + 6, y, tutti_svg_get_colour(0));
    tutti_svg_write_text(out, x + BEND_WIDTH, y + 4, "", rank_count > 1 ? "%s (%d ranks)" : "%s",
                         cluster->vertices[node->host_vertex].name, rank_count);
}

static void draw_switch(FILE *out, const tutti_cluster *cluster, const tutti_node *node)
{
    double x = get_x(node), y = get_y(node);
    fprintf(out, "<rect x='%.0f' y='%.0f' width='%d' height='%d' rx='4' fill='#eee' stroke='#555'/>\n", x,
            y - BOX_HEIGHT / 2.0, BOX_WIDTH, BOX_HEIGHT);

    const char *name = node->vertex < 0 ? "" : cluster->vertices[node->vertex].name;
    int font_size = 12 * BOX_CHARACTER_COUNT / MAX(BOX_CHARACTER_COUNT, (int)strlen(name));
    char attributes[64];
    snprintf(attributes, sizeof attributes, "text-anchor='middle' font-size='%d'", MAX(5, font_size));
    tutti_svg_write_text(out, x + BOX_WIDTH / 2.0, y + 4, attributes, "%s", name);
}

void tutti_topology_svg_draw(FILE *out, double x, double y, const tutti_cluster *cluster, const tutti_layout *layout,
                             const tutti_link_note *notes)
{
    int link_count = layout->node_count - 1; /* the last node is the root */
    double max_rate = 0;
    for (int node = 0; node < link_count; node++) max_rate = MAX(max_rate, layout->node[node].link.rate);

    fprintf(out, "<g transform='translate(%.0f %.0f)'>\n", x, y);
    for (int node = 0; node < link_count; node++)
        draw_link(out, layout, node, max_rate, notes ? &notes[node] : nullptr);
    for (int host = 0; host < layout->host_count; host++) draw_host(out, cluster, layout, host);
    for (int node = layout->host_count; node < layout->node_count; node++)
        draw_switch(out, cluster, &layout->node[node]);
    fputs("</g>\n", out);
}
