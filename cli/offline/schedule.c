/* tutti schedule: finds the optimal broadcast in the node model, where each host has a fixed cost per send. */
#include "algorithms/optimal_broadcast/model.h"
#include "common/command.h"
#include "util/units.h"

#include <argp.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

constexpr double DEFAULT_SEARCH_WORK = 2e8; /* search nodes times hosts, which takes a few seconds */

static const struct {
    const char *name, *description;
} CERTIFICATES[] = {
    [TUTTI_UNCERTIFIED] = {"none", "none"},
    [TUTTI_CERTIFIED_BY_TWO_CLASSES] = {"two-classes",
                                        "optimal, since there are two costs at most and the source is fastest"},
    [TUTTI_CERTIFIED_BY_MULTIPLES] = {"multiples", "optimal, since each cost is a whole multiple of all smaller ones"},
    [TUTTI_CERTIFIED_BY_BOUND] = {"bound", "optimal, since it meets the lower bound (a reconstruction)"},
};

typedef struct {
    char *cost_list;
    bool prints_json;
    tutti_search search; /* its limit and pruning level */
} schedule_options;

typedef struct {
    tutti_node_model model;
    tutti_model_tree fnf, best;
    tutti_certificate certificate;
    tutti_search search;
    bool is_optimal; /* `best` is proven to be optimal */
} schedule_result;

static const struct argp_option option_table[] = {
    {"costs", 'c', "LIST", 0, "Give each host's time for one send, separated by commas, with the source first", 0},
    {"limit", 'l', "NODES", 0, "Search at most this many nodes (default: 200 million divided by the number of hosts)",
     0},
    {"rules", 'r', "all|bound|none", 0,
     "Prune the search with all rules (the default), with only the lower bound, or not at all", 0},
    {"json", 'j', nullptr, 0, "Print JSON", 0},
    {},
};

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    schedule_options *options = state->input;
    double max_nodes;
    switch (key) {
    case 'c': options->cost_list = argument; return 0;
    case 'j': options->prints_json = true; return 0;
    case 'r':
        if (!strcmp(argument, "all"))
            options->search.pruning = TUTTI_PRUNE_ALL;
        else if (!strcmp(argument, "bound"))
            options->search.pruning = TUTTI_PRUNE_BY_BOUND;
        else if (!strcmp(argument, "none"))
            options->search.pruning = TUTTI_PRUNE_NONE;
        else
            argp_error(state, "--rules is all, bound or none");
        return 0;
    case 'l':
        if (tutti_quantity_parse(argument, TUTTI_NUMBER, &max_nodes, nullptr) || max_nodes < 1 || max_nodes > 1e15)
            argp_error(state, "--limit must be a number from 1 to 1e15, not '%s'", argument);
        else
            options->search.max_nodes = (int64_t)max_nodes;
        return 0;
    case ARGP_KEY_END:
        if (!options->cost_list) argp_error(state, "--costs is needed");
        return 0;
    default: return ARGP_ERR_UNKNOWN;
    }
}

/* Splits `list` in place. The caller frees `*costs`, even after a failure. */
static tutti_status parse_costs(char *list, double **costs, int *host_count, tutti_error *error)
{
    size_t capacity = 0;
    do {
        const char *text = strsep(&list, ",");
        double cost;
        if (tutti_quantity_parse(text, TUTTI_NUMBER, &cost, nullptr) || cost < 1e-100 || cost > 1e100)
            return tutti_fail(error, TUTTI_INVALID, "cost %d is '%.40s', not a positive number (1e-100 to 1e100)",
                              *host_count + 1, text);

        if (!tutti_reserve(costs, &capacity, *host_count + 1, sizeof **costs)) return tutti_fail_memory(error);
        (*costs)[*host_count] = cost;
        (*host_count)++;
    } while (list);
    return TUTTI_OK;
}

static tutti_status find_best_tree(schedule_result *result, tutti_error *error)
{
    const tutti_node_model model = result->model;
    if (!result->search.max_nodes) result->search.max_nodes = (int64_t)(DEFAULT_SEARCH_WORK / model.host_count);

    tutti_status status = tutti_model_build_fnf(&model, &result->fnf, error);
    if (!status) status = tutti_model_certify(&model, &result->fnf, &result->certificate, error);
    if (!status) status = tutti_model_build_fnf(&model, &result->best, error);
    if (status) return status;

    bool is_certified = result->certificate.kind != TUTTI_UNCERTIFIED;
    if (!is_certified) status = tutti_model_search(&model, &result->best, &result->search, error);
    result->is_optimal = is_certified || result->search.is_complete;
    return status;
}

/* Prints a line for each sender, with its receivers in order. */
static void print_tree(const char *title, const tutti_node_model *model, const tutti_model_tree *tree)
{
    printf("%s: %.12g\n", title, tree->time);
    for (int i = 0; i < model->host_count; i++) {
        int sender = tree->order[i];
        bool has_receivers = false;
        for (int k = i + 1; k < model->host_count; k++) {
            int receiver = tree->order[k];
            if (tree->parent[receiver] != sender) continue;

            if (has_receivers)
                putchar(',');
            else
                printf("  host %d (cost %g) reaches", sender, model->cost[sender]);
            printf(" %d at %.12g", receiver, tree->arrival[receiver]);
            has_receivers = true;
        }
        if (has_receivers) putchar('\n');
    }
}

static void print_text(const schedule_result *result)
{
    print_tree("Fastest-Node-First", &result->model, &result->fnf);
    print_tree(result->is_optimal ? "Optimum" : "Best found", &result->model, &result->best);
    printf("Certificate for Fastest-Node-First: %s\n", CERTIFICATES[result->certificate.kind].description);
    printf("Lower bound: %.12g\n", result->certificate.bound);
    printf("Nodes searched: %jd\n", (intmax_t)result->search.node_count);
}

static json_t *pack_tree(const tutti_node_model *model, const tutti_model_tree *tree)
{
    json_t *sends = json_array();
    for (int i = 1; i < model->host_count; i++) {
        int host = tree->order[i];
        json_t *send = json_pack("{si si sf}", "from", tree->parent[host], "to", host, "arrival", tree->arrival[host]);
        json_array_append_new(sends, send);
    }
    return sends;
}

static void print_json(const schedule_result *result)
{
    /* clang-format off */
    json_t *document = json_pack("{sf so sf sf ss sI so so}",
                                 "fnf", result->fnf.time,
                                 "optimal", result->is_optimal ? json_real(result->best.time) : json_null(),
                                 "best", result->best.time,
                                 "bound", result->certificate.bound,
                                 "certificate", CERTIFICATES[result->certificate.kind].name,
                                 "nodes", (json_int_t)result->search.node_count,
                                 "fnf_tree", pack_tree(&result->model, &result->fnf),
                                 "best_tree", pack_tree(&result->model, &result->best));
    /* clang-format on */
    json_dumpf(document, stdout, JSON_INDENT(1) | JSON_REAL_PRECISION(13));
    putchar('\n');
    json_decref(document);
}

static tutti_status describe_exceeded_limit(const schedule_result *result, tutti_error *error)
{
    bool has_too_many_hosts = result->model.host_count > TUTTI_MODEL_MAX_SEARCH_HOSTS;
    intmax_t limit = has_too_many_hosts ? TUTTI_MODEL_MAX_SEARCH_HOSTS : result->search.max_nodes;
    double excess_percent = 100 * (result->best.time / result->certificate.bound - 1);
    return tutti_fail(error, TUTTI_LIMIT,
                      "the search is past its limit of %jd %s; the best schedule found takes %.12g, which is %.3g%% "
                      "above the lower bound of %.12g",
                      limit, has_too_many_hosts ? "hosts" : "nodes (--limit)", result->best.time, excess_percent,
                      result->certificate.bound);
}

/* Prints the best tree even if it is not proven to be optimal, which is then a failure. */
static tutti_status print_result(const schedule_result *result, bool prints_json, tutti_error *error)
{
    if (prints_json)
        print_json(result);
    else
        print_text(result);
    if (result->is_optimal) return TUTTI_OK;

    fflush(stdout); /* so that the error message follows the result */
    return describe_exceeded_limit(result, error);
}

tutti_command tutti_command_schedule;

int tutti_command_schedule(int argc, char **argv)
{
    const struct argp parser = {.options = option_table,
                                .parser = parse_option,
                                .doc = "Find the fastest broadcast among hosts that each have their own cost per send, "
                                       "and compare Fastest-Node-First with it. Hosts count from 0.\v"
                                       "Example:\n  tutti schedule --costs 1,2,3,3,3,3,3"};
    schedule_options options = {};
    argp_parse(&parser, argc, argv, 0, nullptr, &options);

    tutti_error error;
    schedule_result result = {.search = options.search};
    double *costs = nullptr;
    tutti_status status = parse_costs(options.cost_list, &costs, &result.model.host_count, &error);
    result.model.cost = costs;
    if (!status) status = find_best_tree(&result, &error);
    if (!status) status = print_result(&result, options.prints_json, &error);

    tutti_model_tree_free(&result.fnf);
    tutti_model_tree_free(&result.best);
    free(costs);
    return tutti_command_exit(status, &error);
}
