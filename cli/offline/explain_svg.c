/* Drawing a plan: the cluster with the load of each link, and beside each host a Gantt chart of its sends. */
#include "common/svg.h"
#include "common/topology_svg.h"
#include "offline/explain.h"
#include "util/atomic_file.h"
#include "util/units.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* In pixels. */
constexpr int MARGIN = 16;
constexpr int HEADER_HEIGHT = 92;
constexpr int FOOTER_HEIGHT = 44;
constexpr int CHART_WIDTH = 520;
constexpr int CHARACTER_WIDTH = 6;

/* A host's row is divided into tracks, so that concurrent sends do not overlap. */
constexpr int MAX_TRACKS = 64;

enum { COLOUR_WITHIN_SWITCH, COLOUR_BETWEEN_SWITCHES };

static const tutti_node *get_host(const tutti_layout *layout, int rank)
{
    return &layout->node[layout->host_of[rank]];
}

static void annotate_links(const tutti_explanation *explanation, tutti_link_note *notes)
{
    for (int node = 0; node < explanation->layout.node_count - 1; node++) {
        const double *bytes = explanation->timeline.link_bytes[node];
        double busy_seconds = MAX(bytes[TUTTI_UP], bytes[TUTTI_DOWN]) / explanation->layout.node[node].link.rate;
        notes[node].load = busy_seconds / explanation->timeline.seconds;
        snprintf(notes[node].label, sizeof notes[node].label, "%.15s out, %.15s in",
                 tutti_quantity_format(bytes[TUTTI_UP], TUTTI_BYTES).text,
                 tutti_quantity_format(bytes[TUTTI_DOWN], TUTTI_BYTES).text);
    }
}

static int compare_by_host_and_start(const void *left, const void *right, void *context)
{
    const tutti_timed_send *a = left, *b = right;
    const int *host_of = context;
    if (host_of[a->source] != host_of[b->source]) return host_of[a->source] - host_of[b->source];
    if (a->start_time != b->start_time) return a->start_time < b->start_time ? -1 : 1;
    return a->destination - b->destination;
}

/* Assigns each of `sends`, which are sorted by start time, to the first free track, or else to the last one.
 * Returns the number of tracks in use. */
static int assign_tracks(const tutti_timed_send *sends, int count, int *track_of_send)
{
    double busy_until[MAX_TRACKS] = {};
    int track_count = 0;
    for (int i = 0; i < count; i++) {
        int track = 0;
        while (track < MAX_TRACKS - 1 && busy_until[track] > sends[i].start_time) track++;

        track_of_send[i] = track;
        busy_until[track] = sends[i].end_time;
        track_count = MAX(track_count, track + 1);
    }
    return track_count;
}

static void draw_send(FILE *out, const tutti_explanation *explanation, const tutti_timed_send *send, double y,
                      double height)
{
    const tutti_node *source = get_host(&explanation->layout, send->source);
    const tutti_node *destination = get_host(&explanation->layout, send->destination);
    int colour = source->parent == destination->parent ? COLOUR_WITHIN_SWITCH : COLOUR_BETWEEN_SWITCHES;

    double pixels_per_second = CHART_WIDTH / explanation->timeline.seconds;
    double x = send->start_time * pixels_per_second;
    double width = MAX(send->end_time * pixels_per_second - x, 1);
    fprintf(out, "<rect x='%.1f' y='%.2f' width='%.1f' height='%.2f' fill='%s' stroke='white' stroke-width='%.2f'/>\n",
            x, y, width, height, tutti_svg_get_colour(colour), MIN(1, MIN(height, width) / 6));

    const char *name = explanation->cluster.vertices[destination->host_vertex].name;
    double font_size = MIN(11, height);
    bool label_fits = font_size >= 7 && width > CHARACTER_WIDTH * (strlen(name) + 4.0);
    if (!label_fits) return;

    char attributes[48];
    snprintf(attributes, sizeof attributes, "fill='white' font-size='%.1f'", font_size);
    tutti_svg_write_text(out, x + 4, y + height / 2 + font_size / 3, attributes, "to %s", name);
}

/* Sorts the timeline's sends. `track_of_send` is scratch space with an entry for each of them. */
static void draw_sends(FILE *out, const tutti_explanation *explanation, double row_height, int *track_of_send)
{
    tutti_timed_send *sends = explanation->timeline.sends;
    int count = explanation->timeline.send_count;
    int *host_of = explanation->layout.host_of;
    qsort_r(sends, count, sizeof *sends, compare_by_host_and_start, host_of);

    for (int first = 0, end = 0; first < count; first = end) {
        int host = host_of[sends[first].source];
        while (end < count && host_of[sends[end].source] == host) end++;

        int track_count = assign_tracks(sends + first, end - first, track_of_send + first);
        double track_height = MIN(16, (row_height - 4) / track_count);
        double top = (host + 0.5) * row_height - track_count * track_height / 2;
        for (int i = first; i < end; i++)
            draw_send(out, explanation, &sends[i], top + track_of_send[i] * track_height, track_height);
    }
}

/* Returns 1, 2 or 5 times a power of ten, which divides `seconds` into 2 to 7 intervals. */
static double choose_tick_step(double seconds)
{
    double decade = pow(10, floor(log10(seconds / 2)));
    if (seconds / decade > 14) return decade * 5;
    if (seconds / decade > 7) return decade * 2;
    return decade;
}

static void draw_grid(FILE *out, double seconds, double height, int host_count)
{
    for (int host = 0; host < host_count; host += 2)
        fprintf(out, "<rect y='%.0f' width='%d' height='%.0f' fill='#f4f4f4'/>\n", height * host / host_count,
                CHART_WIDTH, height / host_count);

    double step = choose_tick_step(seconds);
    for (int tick = 0; tick * step <= seconds; tick++) {
        double x = CHART_WIDTH * tick * step / seconds;
        fprintf(out, "<path d='M%.1f 0V%.0f' stroke='#ccc'/>\n", x, height + 4);
        tutti_svg_write_text(out, x, height + 18, "text-anchor='middle'", "%s",
                             tick ? tutti_quantity_format(tick * step, TUTTI_SECONDS).text : "0");
    }
}

static void draw_legend_entry(FILE *out, double x, int colour, const char *label)
{
    fprintf(out, "<rect x='%.0f' y='%d' width='12' height='12' fill='%s'/>\n", x, HEADER_HEIGHT - 22,
            tutti_svg_get_colour(colour));
    tutti_svg_write_text(out, x + 16, HEADER_HEIGHT - 12, "fill='#555'", "%s", label);
}

static void draw_header(FILE *out, const tutti_explanation *explanation, double chart_x)
{
    const tutti_collective_traits *traits = tutti_problem_get_traits(&explanation->problem);
    tutti_svg_write_text(out, MARGIN, 26, "font-size='16' font-weight='bold'", "%s of %s%s on %d ranks: %s%s",
                         traits->name, tutti_quantity_format(explanation->problem.bytes, TUTTI_BYTES).text,
                         traits->shape == TUTTI_VECTOR ? "" : " per block", explanation->layout.rank_count,
                         tutti_choice_format(&explanation->timeline_choice).text,
                         explanation->choice.algorithm ? "" : " (not used: the native MPI gets this call)");
    tutti_svg_write_text(out, MARGIN, 46, "", "Predicted: %s. Floor: %s. A model of the native MPI: %s.",
                         tutti_quantity_format(explanation->timeline_choice.seconds, TUTTI_SECONDS).text,
                         tutti_quantity_format(explanation->comparison.lower_bound.seconds, TUTTI_SECONDS).text,
                         tutti_quantity_format(explanation->comparison.native.seconds, TUTTI_SECONDS).text);

    constexpr int LEGEND_Y = HEADER_HEIGHT - 12;
    tutti_svg_write_text(out, MARGIN, LEGEND_Y, "fill='#555'", "Links, coloured for the share of time they are busy");
    tutti_svg_write_text(out, chart_x, LEGEND_Y, "fill='#555'", "Each host's sends (simulated):");
    draw_legend_entry(out, chart_x + 220, COLOUR_WITHIN_SWITCH, "within a switch");
    draw_legend_entry(out, chart_x + 360, COLOUR_BETWEEN_SWITCHES, "between switches");
}

static void draw_image(FILE *out, const tutti_explanation *explanation, tutti_link_note *notes, int *track_of_send)
{
    const tutti_layout *layout = &explanation->layout;
    double tree_width, height;
    tutti_topology_svg_get_size(&explanation->cluster, layout, &tree_width, &height);
    double chart_x = MARGIN + tree_width;

    tutti_svg_begin(out, tree_width + CHART_WIDTH + 3 * MARGIN, HEADER_HEIGHT + height + FOOTER_HEIGHT,
                    "A plan of tutti");
    draw_header(out, explanation, chart_x);

    annotate_links(explanation, notes);
    tutti_topology_svg_draw(out, MARGIN, HEADER_HEIGHT, &explanation->cluster, layout, notes);

    fprintf(out, "<g transform='translate(%.0f %d)'>\n", chart_x, HEADER_HEIGHT);
    draw_grid(out, explanation->timeline.seconds, height, layout->host_count);
    draw_sends(out, explanation, height / layout->host_count, track_of_send);
    fputs("</g>\n", out);
    tutti_svg_end(out);
}

tutti_status tutti_explain_draw(const tutti_explanation *explanation, const char *path, tutti_error *error)
{
    tutti_link_note *notes = tutti_allocate(explanation->layout.node_count, sizeof *notes);
    int *track_of_send = tutti_allocate(explanation->timeline.send_count, sizeof *track_of_send);

    tutti_output output = {};
    tutti_status status = notes && track_of_send ? tutti_output_open(&output, path, error) : tutti_fail_memory(error);
    if (!status) draw_image(output.file, explanation, notes, track_of_send);

    free(notes);
    free(track_of_send);
    return tutti_output_close(&output, status, error);
}
