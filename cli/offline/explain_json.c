/* The JSON output of `tutti explain`. */
#include "offline/explain.h"

#include <jansson.h>
#include <math.h>

static json_t *pack_choice(const tutti_choice *choice)
{
    bool is_applicable = isfinite(choice->seconds);
    json_t *seconds = is_applicable ? json_real(choice->seconds) : nullptr;
    json_t *segment_bytes =
        is_applicable && choice->algorithm ? json_integer((json_int_t)choice->segment_bytes) : nullptr;
    return json_pack("{ss so? so*}", "algorithm", tutti_choice_format(choice).text, "seconds", seconds, "segment_bytes",
                     segment_bytes);
}

static json_t *pack_link(const tutti_explanation *explanation, int node)
{
    const double *bytes = explanation->timeline.link_bytes[node];
    /* clang-format off */
    return json_pack("{ss sf sf sf}",
                     "name", tutti_explain_get_link_name(explanation, node),
                     "bytes_per_second", explanation->layout.node[node].link.rate,
                     "bytes_out", bytes[TUTTI_UP],
                     "bytes_in", bytes[TUTTI_DOWN]);
    /* clang-format on */
}

static json_t *pack_send(const tutti_timed_send *send)
{
    return json_pack("{si si sI sf sf}", "from", send->source, "to", send->destination, "bytes",
                     (json_int_t)send->bytes, "start", send->start_time, "end", send->end_time);
}

/* Returns null if there is no timeline. */
static json_t *pack_plan(const tutti_explanation *explanation)
{
    const tutti_timeline *timeline = &explanation->timeline;
    if (!timeline->sends) return nullptr;

    json_t *links = json_array();
    for (int node = 0; node < explanation->layout.node_count - 1; node++)
        json_array_append_new(links, pack_link(explanation, node));

    json_t *sends = json_array();
    for (int i = 0; i < timeline->send_count; i++) json_array_append_new(sends, pack_send(&timeline->sends[i]));

    tutti_choice choice = explanation->timeline_choice;
    return json_pack("{ss so so}", "algorithm", tutti_choice_format(&choice).text, "links", links, "sends", sends);
}

tutti_status tutti_explain_print_json(const tutti_explanation *explanation, tutti_error *error)
{
    json_t *candidates = json_array();
    for (int i = 0; i < explanation->row_count; i++)
        json_array_append_new(candidates, pack_choice(&explanation->rows[i]));

    const tutti_problem *problem = &explanation->problem;
    tutti_lower_bound bound = explanation->comparison.lower_bound;
    const char *bottleneck = bound.node < 0 ? nullptr : tutti_explain_get_link_name(explanation, bound.node);

    json_error_t json_error;
    /* clang-format off */
    json_t *document = json_pack_ex(&json_error, 0, "{ss sI si si si s{sf ss?} so so so?}",
                                    "collective", tutti_problem_get_traits(problem)->name,
                                    "bytes", (json_int_t)problem->bytes,
                                    "root", problem->root,
                                    "ranks", explanation->layout.rank_count,
                                    "hosts", explanation->layout.host_count,
                                    "floor", "seconds", bound.seconds, "link", bottleneck,
                                    "choice", pack_choice(&explanation->choice),
                                    "candidates", candidates,
                                    "plan", pack_plan(explanation));
    /* clang-format on */
    if (!document) return tutti_fail(error, TUTTI_INVALID, "cannot make JSON: %s", json_error.text);

    json_dumpf(document, stdout, JSON_INDENT(1) | JSON_REAL_PRECISION(15));
    putchar('\n');
    json_decref(document);
    return TUTTI_OK;
}
