/* tutti explain: compares the candidate algorithms for one call on a described cluster. It uses no MPI. */
#include "offline/explain.h"
#include "autotune/candidates.h"
#include "common/command.h"
#include "util/units.h"

#include <argp.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { KEY_CLUSTER = 256, KEY_PLACE, KEY_ROOT, KEY_ALGORITHM, KEY_SVG, KEY_JSON };

typedef struct {
    const char *collective, *size, *cluster_path, *placement, *root, *algorithm, *svg_path;
    bool prints_json;
} explain_options;

static const struct argp_option option_table[] = {
    {"cluster", KEY_CLUSTER, "FILE", 0, "Read this cluster file", 0},
    {"place", KEY_PLACE, "PLACEMENT", 0,
     "Place the ranks by block:N, by cyclic:N, or by a list of each rank's host name or index (default: block:1)", 0},
    {"root", KEY_ROOT, "RANK", 0, "Use this root (default: 0)", 0},
    {"algorithm", KEY_ALGORITHM, "COLLECTIVE=NAME", 0, "Force an algorithm, as for 'tutti run'", 0},
    {"svg", KEY_SVG, "FILE", 0, "Draw the links' loads and a timeline of the messages", 0},
    {"json", KEY_JSON, nullptr, 0, "Print JSON, which includes the links' loads and the messages", 0},
    {},
};

static bool is_svg_on_stdout(const explain_options *options)
{
    return options->svg_path && !strcmp(options->svg_path, "-");
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    explain_options *options = state->input;
    switch (key) {
    case KEY_CLUSTER: options->cluster_path = argument; return 0;
    case KEY_PLACE: options->placement = argument; return 0;
    case KEY_ROOT: options->root = argument; return 0;
    case KEY_ALGORITHM: options->algorithm = argument; return 0;
    case KEY_SVG: options->svg_path = argument; return 0;
    case KEY_JSON: options->prints_json = true; return 0;
    case ARGP_KEY_ARG:
        if (state->arg_num > 1) return ARGP_ERR_UNKNOWN;
        if (state->arg_num == 0)
            options->collective = argument;
        else
            options->size = argument;
        return 0;
    case ARGP_KEY_END:
        if (!options->collective) argp_error(state, "which collective, and what size?");
        if (options->prints_json && is_svg_on_stdout(options))
            argp_error(state, "--json needs standard output for itself");
        if (!options->cluster_path)
            argp_error(state, "which cluster? 'mpiexec ... tutti probe' writes a file for --cluster");
        return 0;
    default: return ARGP_ERR_UNKNOWN;
    }
}

static tutti_status create_layout(const explain_options *options, tutti_explanation *explanation, tutti_error *error)
{
    tutti_cluster *cluster = &explanation->cluster;
    tutti_status status = tutti_cluster_read(cluster, options->cluster_path, error);
    if (status) return status;

    int *vertex_of_rank = nullptr;
    int rank_count;
    status = tutti_cluster_parse_placement(cluster, options->placement, &vertex_of_rank, &rank_count, error);
    if (!status) status = tutti_layout_create(&explanation->layout, cluster, vertex_of_rank, rank_count, error);
    free(vertex_of_rank);
    return status;
}

static tutti_status parse_size(const char *text, double *bytes, tutti_error *error)
{
    if (!text) return tutti_fail(error, TUTTI_INVALID, "what size? Give one after the collective, such as 4MiB");
    return tutti_quantity_parse(text, TUTTI_BYTES, bytes, error);
}

static tutti_status parse_problem(const explain_options *options, const tutti_layout *layout, tutti_problem *problem,
                                  tutti_error *error)
{
    *problem = (tutti_problem){.layout = layout, .element_bytes = 1, .call_count = INT_MAX};
    double bytes = 1, root = 0;
    tutti_status status = tutti_collective_find(options->collective, &problem->collective, error);
    if (!status && problem->collective != TUTTI_BARRIER) status = parse_size(options->size, &bytes, error);
    if (!status) status = tutti_quantity_parse(options->root, TUTTI_NUMBER, &root, error);
    if (status) return status;

    if (bytes < 1 || bytes > 0x1p40) return tutti_fail(error, TUTTI_LIMIT, "the size must be from 1 byte to 1 TiB");
    if (root >= layout->rank_count || root != floor(root))
        return tutti_fail(error, TUTTI_INVALID, "there is no rank %s among %d", options->root, layout->rank_count);

    problem->bytes = (size_t)bytes;
    problem->root = tutti_problem_get_traits(problem)->is_rooted ? (int)root : 0;
    return TUTTI_OK;
}

/* The comparison is for the exact size. The choice is the one that a job would make, which is for a rounded size. */
static tutti_status choose_algorithm(const explain_options *options, tutti_explanation *explanation, tutti_error *error)
{
    tutti_problem *problem = &explanation->problem;
    tutti_override overrides[TUTTI_COLLECTIVE_COUNT];
    tutti_status status = tutti_overrides_parse(options->algorithm, overrides, error);
    if (!status) status = create_layout(options, explanation, error);
    if (!status) status = parse_problem(options, &explanation->layout, problem, error);
    if (status) return status;

    const tutti_override *override = &overrides[problem->collective];
    status = tutti_algorithm_choose(problem, override, &explanation->choice, &explanation->comparison, error);
    if (status) return status;

    tutti_selection_key key = {.problem = *problem, .candidate_set = TUTTI_CANDIDATES_ALL};
    tutti_choice_cache cache = {};
    bool is_chosen = tutti_candidates_get_model_choice(&cache, &key, override, 0, &explanation->choice);
    tutti_choice_cache_clear(&cache);
    return is_chosen ? TUTTI_OK : tutti_fail_memory(error);
}

/* The comparison has no cost for an algorithm that runs only when it is forced, so this forces it. */
static tutti_status estimate_forced_cost(const tutti_problem *problem, tutti_choice *candidate, tutti_error *error)
{
    tutti_override override = {.is_forced = true, .algorithm = candidate->algorithm};
    tutti_choice forced;
    tutti_status status = tutti_algorithm_choose(problem, &override, &forced, nullptr, error);
    if (!status && forced.algorithm == candidate->algorithm) *candidate = forced;
    return status;
}

/* Such a choice is not among the comparison's candidates, and cannot be forced. */
static bool has_constrained_choice(const tutti_explanation *explanation)
{
    return explanation->choice.algorithm && explanation->choice.algorithm->constraints;
}

static tutti_status list_candidates(tutti_explanation *explanation, tutti_error *error)
{
    explanation->rows[0] = explanation->comparison.native;
    explanation->row_count = 1;
    if (has_constrained_choice(explanation)) {
        explanation->rows[1] = explanation->choice;
        explanation->row_count++;
    }

    for (int i = 0; i < tutti_algorithm_count; i++) {
        tutti_choice candidate = explanation->comparison.candidates[i];
        if (!tutti_algorithm_supports(candidate.algorithm, explanation->problem.collective)) continue;

        if (isinf(candidate.seconds) && candidate.algorithm->is_forced_only) {
            tutti_status status = estimate_forced_cost(&explanation->problem, &candidate, error);
            if (status) return status;
        }
        explanation->rows[explanation->row_count] = candidate;
        explanation->row_count++;
    }

    qsort(explanation->rows, explanation->row_count, sizeof *explanation->rows, tutti_choice_compare);
    return TUTTI_OK;
}

/* Replaces the choice's time with that for the exact size, keeping the parameters that a job would use. */
static tutti_status estimate_exact_cost(tutti_explanation *explanation, tutti_error *error)
{
    if (has_constrained_choice(explanation)) return TUTTI_OK;

    tutti_choice *choice = &explanation->choice;
    tutti_override override = {true, choice->algorithm, {choice->parameters[0], choice->parameters[1]}};
    tutti_choice exact;
    tutti_status status = tutti_algorithm_choose(&explanation->problem, &override, &exact, nullptr, error);
    if (!status && exact.algorithm == choice->algorithm) choice->seconds = exact.seconds;
    return status;
}

static tutti_status create_timeline(tutti_explanation *explanation, tutti_error *error)
{
    const tutti_choice *cheapest_plan = explanation->rows[0].algorithm ? &explanation->rows[0] : &explanation->rows[1];
    explanation->timeline_choice = explanation->choice.algorithm ? explanation->choice : *cheapest_plan;
    if (explanation->layout.host_count < 2 || isinf(explanation->timeline_choice.seconds))
        return tutti_fail(error, TUTTI_LIMIT, "there is no plan between hosts to draw: the native MPI gets this call");

    return tutti_timeline_create(&explanation->timeline, &explanation->problem, &explanation->timeline_choice, error);
}

static void print_lower_bound(const tutti_explanation *explanation)
{
    tutti_lower_bound bound = explanation->comparison.lower_bound;
    if (bound.node < 0) {
        puts("Floor: nothing crosses a link.");
        return;
    }

    const tutti_node *node = &explanation->layout.node[bound.node];
    const char *link_name = tutti_explain_get_link_name(explanation, bound.node);
    printf("Floor: %s, set by ", tutti_quantity_format(bound.seconds, TUTTI_SECONDS).text);
    if (bound.cause == TUTTI_BOUND_BY_MEMORY)
        printf("the memory of %s (%s).\n", explanation->cluster.vertices[node->host_vertex].name,
               tutti_quantity_format(node->link.memory_rate, TUTTI_RATE).text);
    else if (bound.cause == TUTTI_BOUND_BY_LINKS_BELOW)
        printf("the links at and below %s together.\n", link_name);
    else
        printf("the link of %s (%s).\n", link_name, tutti_quantity_format(node->link.rate, TUTTI_RATE).text);
}

static void print_row(const tutti_explanation *explanation, const tutti_choice *row)
{
    bool is_chosen = row->algorithm == explanation->choice.algorithm;
    printf("%c %-18s ", is_chosen ? '*' : ' ', tutti_choice_format(row).text);
    if (isinf(row->seconds)) {
        printf("%10s %8s  does not apply, or would take too long to plan\n", "-", "-");
        return;
    }

    const char *summary =
        row->algorithm ? row->algorithm->summary : "a model of an MPI library that is blind to the cluster";
    printf("%10s %8.2f  %s\n", tutti_quantity_format(row->seconds, TUTTI_SECONDS).text,
           row->seconds / explanation->comparison.lower_bound.seconds, summary);
}

static void print_table(const tutti_explanation *explanation)
{
    const tutti_layout *layout = &explanation->layout;
    const tutti_collective_traits *traits = tutti_problem_get_traits(&explanation->problem);
    printf("%s of %s%s on %d ranks and %d hosts\n", traits->name,
           tutti_quantity_format(explanation->problem.bytes, TUTTI_BYTES).text,
           traits->shape == TUTTI_VECTOR ? "" : " per block", layout->rank_count, layout->host_count);
    print_lower_bound(explanation);

    printf("\n  %-18s %10s %8s\n", "algorithm", "predicted", "/floor");
    for (int i = 0; i < explanation->row_count; i++) print_row(explanation, &explanation->rows[i]);

    const tutti_choice *choice = &explanation->choice;
    printf("\nChoice: %s", tutti_choice_format(choice).text);
    if (choice->algorithm && layout->host_count > 1)
        printf(", in segments of %s", tutti_quantity_format(choice->segment_bytes, TUTTI_BYTES).text);
    if (choice->stripe_count > 1) printf(", over %d ranks of each host", choice->stripe_count);
    puts(".");
}

static tutti_status write_outputs(const explain_options *options, tutti_explanation *explanation, tutti_error *error)
{
    tutti_status status = TUTTI_OK;
    if (options->svg_path) {
        status = create_timeline(explanation, error);
        if (!status) status = tutti_explain_draw(explanation, options->svg_path, error);
    } else if (options->prints_json) {
        status = create_timeline(explanation, error);
        if (status == TUTTI_LIMIT) status = TUTTI_OK; /* JSON's "plan" is then null */
    }
    if (status) return status;

    if (options->prints_json) return tutti_explain_print_json(explanation, error);
    if (!is_svg_on_stdout(options)) print_table(explanation);
    return TUTTI_OK;
}

tutti_command tutti_command_explain;

int tutti_command_explain(int argc, char **argv)
{
    const struct argp parser = {
        option_table, parse_option, "COLLECTIVE SIZE",
        .doc = "Show each algorithm's predicted time, the choice and the floor. SIZE is the size of the vector for "
               "bcast, reduce, allreduce, scan and exscan, and of one block otherwise.\v"
               "Example:\n  tutti explain allreduce 4MiB --cluster my.conf --place block:16 --svg plan.svg"};
    explain_options options = {.placement = "block:1", .root = "0"};
    argp_parse(&parser, argc, argv, 0, nullptr, &options);

    tutti_explanation explanation = {};
    tutti_error error;
    tutti_status status = choose_algorithm(&options, &explanation, &error);
    if (!status) status = list_candidates(&explanation, &error);
    if (!status) status = estimate_exact_cost(&explanation, &error);
    if (!status) status = write_outputs(&options, &explanation, &error);

    tutti_timeline_free(&explanation.timeline);
    tutti_layout_free(&explanation.layout);
    tutti_cluster_free(&explanation.cluster);
    return tutti_command_exit(status, &error);
}
