/* Generates the random graphs of LT, Raptor and feedback codes, and encodes with them. */
#include "coded/math/fountain.h"

#include "coded/math/scheme.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

constexpr int MAX_GRAPH_ATTEMPTS = 64;
constexpr int MAX_TESTED_WORKERS = 32; /* with up to this many workers, a graph is decoded without each of them */

/* After the first failed allocation, a builder adds no more edges. */
typedef struct {
    tutti_code *code;
    tutti_random random;
    int *permutation; /* of the unknowns */
    bool has_failed;
} graph_builder;

typedef void equation_generator(graph_builder *builder);

static void add_edge(graph_builder *builder, int unknown, tutti_scalar weight)
{
    tutti_fountain_graph *graph = builder->code->graph;
    if (!tutti_reserve(&graph->edges, &graph->edge_capacity, graph->edge_count + 1, sizeof *graph->edges))
        builder->has_failed = true;
    if (!builder->has_failed) graph->edges[graph->edge_count++] = (tutti_fountain_edge){unknown, weight};
}

/* Random signs keep sums from growing with the mean of the data. */
static void add_signed_edge(graph_builder *builder, int unknown)
{
    int sign = tutti_random_below(&builder->random, 2) ? 1 : -1;
    add_edge(builder, unknown, tutti_scalar_from_sign(builder->code->algebra, sign));
}

static void end_equation(graph_builder *builder)
{
    tutti_fountain_graph *graph = builder->code->graph;
    graph->equation_count++;
    graph->first_edge[graph->equation_count] = (int)graph->edge_count;
}

/* Adds an equation over `degree` distinct unknowns, which a partial Fisher-Yates shuffle picks. */
static void add_random_equation(graph_builder *builder, int degree)
{
    int unknown_count = tutti_code_get_unknown_count(builder->code);
    for (int i = 0; i < MIN(degree, unknown_count); i++) {
        int other = i + tutti_random_below(&builder->random, unknown_count - i);
        int unknown = builder->permutation[other];
        builder->permutation[other] = builder->permutation[i];
        builder->permutation[i] = unknown;
        add_signed_edge(builder, unknown);
    }
    end_equation(builder);
}

/* Draws from Luby's robust soliton distribution for `count` unknowns, with c = 0.03 and delta = 0.5. It is a mixture of
 * the ideal soliton, a spike, and a slope below the spike, which is drawn by rejection. */
static int draw_soliton_degree(tutti_random *random, int count)
{
    constexpr double delta = 0.5;
    double ripple = fmax(1, 0.03 * log(count / delta) * sqrt(count));
    int spike = (int)(count / ripple);
    double spike_weight = ripple * log(ripple / delta) / count;
    double slope_weight = ripple * (1 + log(spike)) / count;

    for (;;) {
        double sample = tutti_random_unit(random) * (1 + spike_weight + slope_weight);
        if (sample < 1) return sample * count < 1 ? 1 : (int)(1 / sample) + 1;
        if (sample < 1 + spike_weight) return spike;

        sample -= 1 + spike_weight;
        for (int degree = 1; degree < spike; degree++) {
            sample -= ripple / degree / count;
            if (sample < 0) return degree;
        }
    }
}

static void add_lt_equations(graph_builder *builder)
{
    const tutti_code *code = builder->code;
    int block_count = tutti_code_get_block_count(code);
    for (int block = 0; block < block_count; block++)
        add_random_equation(builder, draw_soliton_degree(&builder->random, code->source_count));
    code->graph->sparse_equation_count = block_count;
}

/* The first blocks are copies of the sources, with empty equations. The sums that follow replace only a fraction of the
 * sources, so their degrees are those of a soliton for that fraction, divided by the fraction. */
static void add_feedback_equations(graph_builder *builder)
{
    const tutti_code *code = builder->code;
    int block_count = tutti_code_get_block_count(code);
    for (int block = 0; block < code->source_count; block++) end_equation(builder);

    /* On average, half of what the sums could replace is missing. */
    double missing_fraction = (1 - (double)code->source_count / block_count) / 2;
    int missing_count = (int)ceil(missing_fraction * code->source_count);
    for (int block = code->source_count; block < block_count; block++) {
        int degree = draw_soliton_degree(&builder->random, missing_count);
        add_random_equation(builder, (int)lround(degree / missing_fraction));
    }
    code->graph->sparse_equation_count = block_count;
}

/* Draws from the degree distribution of RFC 5053. */
static int draw_raptor_degree(tutti_random *random)
{
    static const struct {
        int degree;
        double cumulative_probability;
    } degrees[] = {{1, 0.0098}, {2, 0.4688}, {3, 0.6798}, {4, 0.7932}, {10, 0.9045}, {11, 0.9844}, {40, 1}};

    double sample = tutti_random_unit(random);
    int index = 0;
    while (sample >= degrees[index].cumulative_probability) index++;
    return degrees[index].degree;
}

static int get_dense_check_count(int source_count)
{
    return (int)log2(source_count) + 4;
}

/* Each source is in up to three of the `check_count` sparse checks, which are `step` apart. */
static bool is_in_sparse_check(int source, int check, int check_count)
{
    int step = 1 + source / check_count % (check_count - 1);
    int distance = tutti_modulo(check - source, check_count);
    return distance == 0 || distance == step || distance == 2 * step % check_count;
}

/* The precode follows RFC 5053, with random checks in place of its dense checks over GF(2). */
static void add_raptor_equations(graph_builder *builder)
{
    const tutti_code *code = builder->code;
    int block_count = tutti_code_get_block_count(code);
    for (int block = 0; block < block_count; block++)
        add_random_equation(builder, draw_raptor_degree(&builder->random));

    int sparse_check_count = code->auxiliary_count - get_dense_check_count(code->source_count);
    for (int check = 0; check < code->auxiliary_count; check++) {
        for (int source = 0; source < code->source_count; source++) {
            if (check >= sparse_check_count)
                add_edge(builder, source, tutti_scalar_draw(code->algebra, &builder->random, code->source_count));
            else if (is_in_sparse_check(source, check, sparse_check_count))
                add_signed_edge(builder, source);
        }
        add_edge(builder, code->source_count + check, tutti_scalar_from_sign(code->algebra, -1));
        end_equation(builder);
    }
    code->graph->sparse_equation_count = block_count + sparse_check_count;
}

/* Fills `first_use` and `uses` by a counting sort of the sparse equations' edges. */
static tutti_status index_uses(tutti_fountain_graph *graph, int unknown_count)
{
    int use_count = graph->first_edge[graph->sparse_equation_count];
    graph->first_use = tutti_allocate(unknown_count + 1, sizeof(int));
    graph->uses = tutti_allocate(use_count, sizeof(int));
    if (!graph->first_use || !graph->uses) return TUTTI_NO_MEMORY;

    for (int edge = 0; edge < use_count; edge++) graph->first_use[graph->edges[edge].unknown]++;
    for (int unknown = 0; unknown < unknown_count; unknown++)
        graph->first_use[unknown + 1] += graph->first_use[unknown];

    for (int equation = 0; equation < graph->sparse_equation_count; equation++) {
        for (int edge = graph->first_edge[equation]; edge < graph->first_edge[equation + 1]; edge++) {
            int unknown = graph->edges[edge].unknown;
            graph->first_use[unknown]--;
            graph->uses[graph->first_use[unknown]] = equation;
        }
    }
    return TUTTI_OK;
}

void tutti_fountain_graph_free(tutti_fountain_graph *graph)
{
    if (!graph) return;

    free(graph->first_edge);
    free(graph->edges);
    free(graph->first_use);
    free(graph->uses);
    free(graph->pilot);
    free(graph);
}

static tutti_status encode_pilot(const tutti_code *code)
{
    if (code->algebra.element != TUTTI_REAL) return TUTTI_OK;

    size_t unknown_count = tutti_code_get_unknown_count(code);
    size_t row_count = unknown_count + tutti_code_get_block_count(code);
    double *pilot = tutti_elements_allocate(code->algebra, row_count, TUTTI_NOISE_COLUMNS);
    code->graph->pilot = pilot;
    if (!pilot) return TUTTI_NO_MEMORY;

    tutti_random random = {unknown_count};
    for (int i = 0; i < code->source_count * TUTTI_NOISE_COLUMNS; i++) pilot[i] = 2 * tutti_random_unit(&random) - 1;
    return tutti_code_encode(code, pilot, pilot + unknown_count * TUTTI_NOISE_COLUMNS, TUTTI_NOISE_COLUMNS);
}

/* Replaces `code->graph` with the graph for `seed`. */
static tutti_status generate_graph(tutti_code *code, equation_generator *add_equations, int seed)
{
    tutti_fountain_graph_free(code->graph);
    code->graph = tutti_allocate(1, sizeof *code->graph);
    if (!code->graph) return TUTTI_NO_MEMORY;

    int equation_count = tutti_code_get_block_count(code) + code->auxiliary_count;
    code->graph->first_edge = tutti_allocate(equation_count + 1, sizeof(int));
    if (!code->graph->first_edge) return TUTTI_NO_MEMORY;

    int unknown_count = tutti_code_get_unknown_count(code);
    graph_builder builder = {.code = code, .random = {seed}, .permutation = tutti_allocate(unknown_count, sizeof(int))};
    if (!builder.permutation) return TUTTI_NO_MEMORY;

    tutti_random_permutation(&builder.random, builder.permutation, unknown_count);
    add_equations(&builder);
    free(builder.permutation);
    if (builder.has_failed) return TUTTI_NO_MEMORY;

    tutti_status status = index_uses(code->graph, unknown_count);
    return status ? status : encode_pilot(code);
}

/* Returns TUTTI_OK if the blocks of all workers but `missing_worker`, which may be -1, decode. */
static tutti_status check_decodable(const tutti_code *code, int missing_worker)
{
    tutti_decoder decoder;
    tutti_status status = tutti_decoder_init(&decoder, code, 0, TUTTI_DEFAULT_TOLERANCE);
    if (!status) {
        for (int block = 0; block < tutti_code_get_block_count(code); block++)
            if (block % code->worker_count != missing_worker) tutti_decoder_add(&decoder, block, nullptr);
        status = tutti_decoder_solve(&decoder);
    }
    tutti_decoder_free(&decoder);
    return status;
}

/* A finite graph may fail to decode even from all its blocks. Selects the first graph that tolerates any one straggler
 * or, if there is none, the first that decodes at all. */
static tutti_status select_graph(tutti_code *code, equation_generator *add_equations)
{
    int first_decodable_seed = -1;
    for (int seed = 0; seed < MAX_GRAPH_ATTEMPTS; seed++) {
        tutti_status status = generate_graph(code, add_equations, seed);
        if (!status) status = check_decodable(code, -1);
        if (status == TUTTI_INACCURATE) continue;
        if (status || code->worker_count > MAX_TESTED_WORKERS) return status;
        if (first_decodable_seed < 0) first_decodable_seed = seed;

        for (int worker = 0; !status && worker < code->worker_count; worker++) status = check_decodable(code, worker);
        if (!status) code->spare_worker_count = 1;
        if (status != TUTTI_INACCURATE) return status;
    }

    if (first_decodable_seed < 0) return TUTTI_INACCURATE;
    return generate_graph(code, add_equations, first_decodable_seed);
}

void tutti_fountain_add_terms(const tutti_code *code, int equation, int skipped_unknown, tutti_matrix_view unknowns,
                              void *sum)
{
    const tutti_fountain_graph *graph = code->graph;
    for (int index = graph->first_edge[equation]; index < graph->first_edge[equation + 1]; index++) {
        tutti_fountain_edge edge = graph->edges[index];
        if (edge.unknown == skipped_unknown) continue;

        const void *row = tutti_matrix_view_get_row(code->algebra, unknowns, edge.unknown);
        tutti_algebra_add_scaled(code->algebra, sum, edge.weight, row, unknowns.column_count);
    }
}

/* Computes the auxiliary unknowns first, since the blocks include them. */
static tutti_status encode_blocks(const tutti_code *code, void *sources, void *blocks, size_t length)
{
    int block_count = tutti_code_get_block_count(code);
    size_t bytes = length * tutti_element_get_bytes(code->algebra.element);
    tutti_matrix_view unknowns = tutti_matrix_view_create(sources, tutti_code_get_unknown_count(code), length);

    for (int check = 0; check < code->auxiliary_count; check++) {
        int unknown = code->source_count + check;
        void *sum = tutti_matrix_view_get_row(code->algebra, unknowns, unknown);
        memset(sum, 0, bytes);
        tutti_fountain_add_terms(code, block_count + check, unknown, unknowns, sum);
    }

    for (int block = 0; block < block_count; block++) {
        if (code->source_of_block[block] >= 0) continue;

        void *sum = tutti_elements_get_address(code->algebra, blocks, block * length);
        memset(sum, 0, bytes);
        tutti_fountain_add_terms(code, block, -1, unknowns, sum);
    }
    return TUTTI_OK;
}

static bool has_only_received_sources(const tutti_decoder *decoder, int block)
{
    if (decoder->code->source_of_block[block] >= 0) return tutti_decoder_find_row(decoder, block) >= 0;

    const tutti_fountain_graph *graph = decoder->code->graph;
    for (int edge = graph->first_edge[block]; edge < graph->first_edge[block + 1]; edge++)
        if (!decoder->is_received[graph->edges[edge].unknown]) return false;
    return true;
}

tutti_status tutti_build_lt(tutti_code *code)
{
    code->encode = encode_blocks;
    code->decode = tutti_peel_or_wait;

    tutti_status status = tutti_code_init(code, 0);
    return status ? status : select_graph(code, add_lt_equations);
}

tutti_status tutti_build_raptor(tutti_code *code)
{
    int sparse_check_count = (int)ceil(0.01 * code->source_count + sqrt(2.0 * code->source_count)) + 2;
    code->auxiliary_count = sparse_check_count + get_dense_check_count(code->source_count);
    code->encode = encode_blocks;
    code->decode = tutti_peel_or_inactivate;

    tutti_status status = tutti_code_init(code, 0);
    return status ? status : select_graph(code, add_raptor_equations);
}

/* Requested sources complete any set of `source_count` blocks, so this tolerates as many stragglers as an MDS code. */
tutti_status tutti_build_lt_feedback(tutti_code *code)
{
    code->encode = encode_blocks;
    code->decode = tutti_peel_or_request;
    code->is_redundant = has_only_received_sources;
    code->spare_worker_count = code->worker_count - howmany(code->source_count, code->chunk_count);

    tutti_status status = tutti_code_init(code, code->source_count);
    return status ? status : generate_graph(code, add_feedback_equations, 0);
}
