/* Drawing the scales, ticks, lines and legends of line plots. */
#include "common/plot.h"

#include "common/svg.h"
#include "util/atomic_file.h"

#include <math.h>

/* The size of one plot and the edges of its data area, in pixels. */
constexpr int WIDTH = 820;
constexpr int HEIGHT = 420;
constexpr int LEFT = 80;
constexpr int RIGHT = 610;
constexpr int TOP = 40;
constexpr int BOTTOM = 365;
constexpr int MAX_TICK_INTERVALS = 8;

/* Maps values to pixels. Tick i is at coordinate i * step; on a logarithmic axis, a coordinate is an exponent. */
typedef struct {
    tutti_plot_axis axis;
    double first_tick, last_tick, step;
    double first_pixel, last_pixel;
} axis_scale;

static double get_log_base(tutti_plot_axis axis)
{
    return axis.dimension == TUTTI_BYTES ? 2 : 10;
}

static double get_coordinate(tutti_plot_axis axis, double value)
{
    return axis.is_logarithmic ? log(value) / log(get_log_base(axis)) : value;
}

/* Returns a whole exponent on a logarithmic axis, and otherwise 2, 5 or 10 times a power of ten. */
static double choose_tick_step(tutti_plot_axis axis, double range)
{
    double min_step = range / MAX_TICK_INTERVALS;
    if (axis.is_logarithmic) return ceil(min_step);

    double decade = pow(10, floor(log10(min_step)));
    double mantissa = min_step / decade;
    if (mantissa > 5) return decade * 10;
    if (mantissa > 2) return decade * 5;
    return decade * 2;
}

static axis_scale fit_scale(const tutti_plot *plot, bool is_vertical)
{
    tutti_plot_axis axis = is_vertical ? plot->y : plot->x;
    double low = is_vertical && !axis.is_logarithmic ? 0 : INFINITY;
    double high = -INFINITY;
    for (const tutti_series *series = plot->series; series < plot->series + plot->count; series++) {
        for (int i = 0; i < series->count; i++) {
            double coordinate = get_coordinate(axis, is_vertical ? series->y[i] : series->x[i]);
            if (!isfinite(coordinate)) continue;
            low = fmin(low, coordinate);
            high = fmax(high, coordinate);
        }
    }
    if (!isfinite(low)) low = 0;
    if (high <= low) high = low + 1;

    constexpr double ROUNDING_TOLERANCE = 1e-9;
    double step = choose_tick_step(axis, high - low);
    double first_tick = floor(low / step + ROUNDING_TOLERANCE);
    double last_tick = fmax(ceil(high / step - ROUNDING_TOLERANCE), first_tick + 1);
    return (axis_scale){axis, first_tick, last_tick, step, is_vertical ? BOTTOM : LEFT, is_vertical ? TOP : RIGHT};
}

static double get_pixel(const axis_scale *scale, double value)
{
    double tick = get_coordinate(scale->axis, value) / scale->step;
    double fraction = (tick - scale->first_tick) / (scale->last_tick - scale->first_tick);
    return scale->first_pixel + fraction * (scale->last_pixel - scale->first_pixel);
}

static void draw_ticks(FILE *out, const axis_scale *scale, bool is_vertical)
{
    for (int tick = 0; tick <= scale->last_tick - scale->first_tick; tick++) {
        double value = (scale->first_tick + tick) * scale->step;
        if (scale->axis.is_logarithmic) value = pow(get_log_base(scale->axis), value);
        double pixel = get_pixel(scale, value);
        tutti_short_string label = tutti_quantity_format(value, scale->axis.dimension);

        if (is_vertical) {
            fprintf(out, "<path d='M%d %.1fH%d' stroke='#ddd'/>\n", LEFT, pixel, RIGHT);
            tutti_svg_write_text(out, LEFT - 6, pixel + 4, "text-anchor='end'", "%s", label.text);
        } else {
            fprintf(out, "<path d='M%.1f %dV%d' stroke='#ddd'/>\n", pixel, TOP, BOTTOM);
            tutti_svg_write_text(out, pixel, BOTTOM + 16, "text-anchor='middle'", "%s", label.text);
        }
    }
}

/* Opens a path element in the style of `series`. The caller writes the points and closes the element. */
static void begin_line(FILE *out, const tutti_series *series)
{
    fprintf(out, "<path fill='none' stroke='%s' stroke-width='2' stroke-dasharray='%s' d='",
            tutti_svg_get_colour(series->colour), series->is_dashed ? "6 4" : "none");
}

static void draw_series(FILE *out, const tutti_series *series, const axis_scale *x_scale, const axis_scale *y_scale)
{
    static const char CIRCLE_MARKER[] = "m-2 0a2 2 0 0 0 4 0a2 2 0 0 0-4 0m2 0";
    begin_line(out, series);

    char command = 'M';
    for (int i = 0; i < series->count; i++) {
        double x = get_pixel(x_scale, series->x[i]);
        double y = get_pixel(y_scale, series->y[i]);
        if (!isfinite(x) || !isfinite(y)) continue;

        fprintf(out, "%c%.1f %.1f", command, x, y);
        if (!series->is_dashed) fputs(CIRCLE_MARKER, out);
        command = 'L';
    }
    fputs("'/>\n", out);
}

static void draw_legend_entry(FILE *out, const tutti_series *series, int y)
{
    begin_line(out, series);
    fprintf(out, "M%d %dh26'/>\n", RIGHT + 16, y);
    tutti_svg_write_text(out, RIGHT + 48, y + 4, "", "%s", series->name);
}

static void draw_plot(FILE *out, const tutti_plot *plot)
{
    axis_scale x_scale = fit_scale(plot, false);
    axis_scale y_scale = fit_scale(plot, true);
    draw_ticks(out, &x_scale, false);
    draw_ticks(out, &y_scale, true);

    tutti_svg_write_text(out, LEFT, TOP - 16, "font-size='14' font-weight='bold'", "%s", plot->title);
    tutti_svg_write_text(out, (LEFT + RIGHT) / 2.0, BOTTOM + 38, "text-anchor='middle'", "%s", plot->x.label);
    tutti_svg_write_text(out, -(TOP + BOTTOM) / 2.0, 18, "text-anchor='middle' transform='rotate(-90)'", "%s",
                         plot->y.label);

    int legend_y = TOP + 8;
    for (const tutti_series *series = plot->series; series < plot->series + plot->count; series++) {
        draw_series(out, series, &x_scale, &y_scale);
        if (!series->name) continue;
        draw_legend_entry(out, series, legend_y);
        legend_y += 18;
    }
}

tutti_status tutti_plot_write(const char *path, const tutti_plot *plots, int count, tutti_error *error)
{
    tutti_output output;
    tutti_status status = tutti_output_open(&output, path, error);
    if (status) return status;

    tutti_svg_begin(output.file, WIDTH, (double)HEIGHT * count, count ? plots->title : "");
    for (int i = 0; i < count; i++) {
        fprintf(output.file, "<g transform='translate(0 %d)'>\n", HEIGHT * i);
        draw_plot(output.file, &plots[i]);
        fputs("</g>\n", output.file);
    }
    tutti_svg_end(output.file);
    return tutti_output_close(&output, TUTTI_OK, error);
}
