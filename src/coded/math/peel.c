/* Decodes fountain codes. The order of peeling is found from the graph alone, and then replayed on the data. */
#include "coded/math/fountain.h"
#include "coded/math/solve.h"
#include "util/assertion.h"

#include <cblas.h>
#include <stdlib.h>
#include <string.h>

constexpr int NOT_RECEIVED = -1; /* in `degrees` */
constexpr int USED = -2;         /* in `degrees` */
constexpr int INACTIVE = -1;     /* in `step_equations` */

/* The arrays share one allocation, which starts at `degrees`. */
typedef struct {
    const tutti_decoder *decoder;
    int unknown_count;
    int *degrees;        /* for each equation, the number of its unsolved unknowns, or NOT_RECEIVED or USED */
    int *ripple;         /* the equations that reached degree 1, as a FIFO queue: short chains round least */
    int *step_unknowns;  /* for each step, the unknown that it solves */
    int *step_equations; /* for each step, the equation that it uses, or INACTIVE */
    int *is_solved;      /* for each unknown */
    int *scores;         /* scratch for select_inactive_unknown */
    int ripple_head, ripple_tail, step_count, inactive_count;
} peeling_state;

static tutti_status allocate_peeling(peeling_state *state, const tutti_decoder *decoder)
{
    int equation_count = decoder->code->graph->equation_count;
    int unknown_count = tutti_code_get_unknown_count(decoder->code);
    *state = (peeling_state){.decoder = decoder, .unknown_count = unknown_count};
    state->degrees = tutti_allocate(2 * (size_t)equation_count + 4 * (size_t)unknown_count, sizeof(int));
    if (!state->degrees) return TUTTI_NO_MEMORY;

    state->ripple = state->degrees + equation_count;
    state->step_unknowns = state->ripple + equation_count;
    state->step_equations = state->step_unknowns + unknown_count;
    state->is_solved = state->step_equations + unknown_count;
    state->scores = state->is_solved + unknown_count;
    return TUTTI_OK;
}

/* Sets `is_solved`, `degrees` and the ripple from the received blocks. */
static void init_degrees(peeling_state *state)
{
    const tutti_decoder *decoder = state->decoder;
    const tutti_fountain_graph *graph = decoder->code->graph;
    for (int unknown = 0; unknown < state->unknown_count; unknown++)
        state->is_solved[unknown] = decoder->is_received[unknown];

    for (int equation = 0; equation < graph->equation_count; equation++) {
        if (equation < tutti_code_get_block_count(decoder->code) && decoder->reply_of_block[equation] < 0) {
            state->degrees[equation] = NOT_RECEIVED;
            continue;
        }

        for (int edge = graph->first_edge[equation]; edge < graph->first_edge[equation + 1]; edge++)
            state->degrees[equation] += !state->is_solved[graph->edges[edge].unknown];
        if (state->degrees[equation] == 1 && equation < graph->sparse_equation_count)
            state->ripple[state->ripple_tail++] = equation;
    }
}

/* Records that `equation`, or INACTIVE, solves `unknown`, and updates the other equations that contain it. */
static void add_step(peeling_state *state, int unknown, int equation)
{
    TUTTI_ASSERT(!state->is_solved[unknown]);
    state->is_solved[unknown] = true;
    state->step_unknowns[state->step_count] = unknown;
    state->step_equations[state->step_count] = equation;
    state->step_count++;

    const tutti_fountain_graph *graph = state->decoder->code->graph;
    for (int use = graph->first_use[unknown]; use < graph->first_use[unknown + 1]; use++) {
        int other = graph->uses[use];
        if (state->degrees[other] <= 0) continue;

        state->degrees[other]--;
        if (state->degrees[other] == 1) state->ripple[state->ripple_tail++] = other;
    }
}

/* Peels until the ripple is empty, and returns whether all unknowns are solved. */
static bool drain_ripple(peeling_state *state)
{
    const tutti_fountain_graph *graph = state->decoder->code->graph;
    while (state->ripple_head < state->ripple_tail) {
        int equation = state->ripple[state->ripple_head++];
        if (state->degrees[equation] != 1) continue;

        int edge = graph->first_edge[equation];
        while (state->is_solved[graph->edges[edge].unknown]) edge++;
        state->degrees[equation] = USED;
        add_step(state, graph->edges[edge].unknown, equation);
    }
    return state->decoder->received_source_count + state->step_count == state->unknown_count;
}

/* Returns the unsolved unknown that is in the most equations of degree 2. */
static int select_inactive_unknown(const peeling_state *state)
{
    const tutti_fountain_graph *graph = state->decoder->code->graph;
    memset(state->scores, 0, state->unknown_count * sizeof *state->scores);
    for (int equation = 0; equation < graph->sparse_equation_count; equation++) {
        if (state->degrees[equation] != 2) continue;
        for (int edge = graph->first_edge[equation]; edge < graph->first_edge[equation + 1]; edge++)
            state->scores[graph->edges[edge].unknown]++;
    }

    int best = -1;
    for (int unknown = 0; unknown < state->unknown_count; unknown++)
        if (!state->is_solved[unknown] && (best < 0 || state->scores[unknown] > state->scores[best])) best = unknown;
    return best;
}

/* Sets `residual` to the terms of `equation` other than `skipped_unknown`, minus its reply if `uses_replies`. */
static void compute_residual(const peeling_state *state, int equation, int skipped_unknown, tutti_matrix_view unknowns,
                             bool uses_replies, void *residual)
{
    const tutti_decoder *decoder = state->decoder;
    tutti_algebra algebra = decoder->code->algebra;
    memset(residual, 0, unknowns.column_count * tutti_element_get_bytes(algebra.element));
    tutti_fountain_add_terms(decoder->code, equation, skipped_unknown, unknowns, residual);
    if (!uses_replies || equation >= tutti_code_get_block_count(decoder->code)) return;

    const void *reply = tutti_decoder_get_row(decoder, tutti_decoder_find_row(decoder, equation));
    tutti_algebra_add_scaled(algebra, residual, tutti_scalar_from_sign(algebra, -1), reply, unknowns.column_count);
}

/* Computes `unknowns` step by step. `inactive_values` has one row for each inactive unknown, then a scratch row. */
static void replay_steps(const peeling_state *state, tutti_matrix_view unknowns, bool uses_replies,
                         tutti_matrix_view inactive_values)
{
    size_t length = unknowns.column_count;
    if (!length) return;

    const tutti_fountain_graph *graph = state->decoder->code->graph;
    tutti_algebra algebra = state->decoder->code->algebra;
    size_t bytes = length * tutti_element_get_bytes(algebra.element);
    void *residual = tutti_matrix_view_get_row(algebra, inactive_values, state->inactive_count);
    size_t inactive_index = 0;
    for (int step = 0; step < state->step_count; step++) {
        int unknown = state->step_unknowns[step], equation = state->step_equations[step];
        void *row = tutti_matrix_view_get_row(algebra, unknowns, unknown);
        if (equation == INACTIVE) {
            memcpy(row, tutti_matrix_view_get_row(algebra, inactive_values, inactive_index), bytes);
            inactive_index++;
            continue;
        }

        const tutti_fountain_edge *edge = &graph->edges[graph->first_edge[equation]];
        while (edge->unknown != unknown) edge++;

        /* The weight is 1 or -1, and so its own inverse. */
        compute_residual(state, equation, unknown, unknowns, uses_replies, residual);
        memset(row, 0, bytes);
        tutti_algebra_add_scaled(algebra, row, tutti_scalar_negate(algebra, edge->weight), residual, length);
    }
}

/* Writes one row of `residuals` for each received equation that peeling did not use. */
static void compute_unused_residuals(const peeling_state *state, tutti_matrix_view unknowns, bool uses_replies,
                                     tutti_matrix_view residuals)
{
    const tutti_code *code = state->decoder->code;
    size_t row = 0;
    for (int equation = 0; equation < code->graph->equation_count; equation++) {
        if (state->degrees[equation] < 0) continue;

        void *residual = tutti_matrix_view_get_row(code->algebra, residuals, row);
        compute_residual(state, equation, -1, unknowns, uses_replies, residual);
        row++;
    }
    TUTTI_ASSERT(row == residuals.row_count);
}

/* Sets `weights` to a left inverse of -`system`. Each real equation is first scaled to a norm of at most 1: those at
 * the end of long chains are far larger than the others, and noisier by the same factor. */
static tutti_status invert_equilibrated(const tutti_decoder *decoder, tutti_matrix_view system,
                                        tutti_matrix_view weights)
{
    tutti_algebra algebra = decoder->code->algebra;
    size_t equation_count = system.row_count, inactive_count = system.column_count;
    tutti_scalar *scales = tutti_allocate(equation_count, sizeof *scales);
    if (!scales) return TUTTI_NO_MEMORY;

    for (size_t i = 0; i < equation_count; i++) {
        scales[i] = tutti_scalar_from_sign(algebra, -1);
        if (algebra.element != TUTTI_REAL) continue;

        double *row = tutti_matrix_view_get_row(algebra, system, i);
        double norm = cblas_dnrm2((int)inactive_count, row, 1);
        cblas_dscal((int)inactive_count, 1 / MAX(norm, 1), row, 1);
        scales[i].real /= MAX(norm, 1);
    }

    double tolerance = decoder->tolerance / 100; /* the chains amplify the error of an inactive unknown again */
    tutti_status status = tutti_left_inverse_compute(algebra, system, inactive_count, weights.data);
    if (!status && !tutti_weights_are_stable(algebra, weights, tolerance)) status = TUTTI_INACCURATE;

    for (size_t i = 0; !status && i < inactive_count * equation_count; i++) {
        tutti_scalar weight = tutti_scalar_get(algebra, weights.data, i);
        tutti_scalar_set(algebra, weights.data, i, tutti_scalar_multiply(algebra, weight, scales[i % equation_count]));
    }
    free(scales);
    return status;
}

/* Computes the `weights` that turn the residuals of the unused equations, evaluated with the inactive unknowns at zero,
 * into the values of those unknowns. */
static tutti_status compute_inactive_weights(const peeling_state *state, tutti_matrix_view weights)
{
    tutti_algebra algebra = state->decoder->code->algebra;
    size_t inactive_count = state->inactive_count;
    tutti_matrix_view identity = tutti_matrix_view_allocate(algebra, inactive_count + 1, inactive_count);
    tutti_matrix_view coefficients = tutti_matrix_view_allocate(algebra, state->unknown_count, inactive_count);
    tutti_matrix_view system = tutti_matrix_view_allocate(algebra, weights.column_count, inactive_count);

    tutti_status status = TUTTI_NO_MEMORY;
    if (identity.data && coefficients.data && system.data) {
        for (size_t i = 0; i < inactive_count; i++)
            tutti_scalar_set(algebra, identity.data, i * inactive_count + i, tutti_scalar_from_sign(algebra, 1));
        replay_steps(state, coefficients, false, identity);
        compute_unused_residuals(state, coefficients, false, system);
        status = invert_equilibrated(state->decoder, system, weights);
    }

    free(identity.data);
    free(coefficients.data);
    free(system.data);
    return status;
}

/* Computes `inactive_values`, which must be zero on entry. Overwrites the unsolved rows of `unknowns`. */
static tutti_status solve_inactive_unknowns(const peeling_state *state, tutti_matrix_view unknowns,
                                            tutti_matrix_view inactive_values)
{
    const tutti_decoder *decoder = state->decoder;
    tutti_algebra algebra = decoder->code->algebra;
    size_t used_count = state->step_count - state->inactive_count;
    size_t unused_count = decoder->reply_count + decoder->code->auxiliary_count - used_count;
    tutti_matrix_view weights = tutti_matrix_view_allocate(algebra, state->inactive_count, unused_count);
    tutti_matrix_view residuals = tutti_matrix_view_allocate(algebra, unused_count, decoder->length);

    tutti_status status = weights.data && residuals.data ? compute_inactive_weights(state, weights) : TUTTI_NO_MEMORY;
    if (!status) {
        replay_steps(state, unknowns, true, inactive_values);
        compute_unused_residuals(state, unknowns, true, residuals);
        tutti_algebra_multiply(algebra, inactive_values.data, inactive_values.stride, weights, residuals);
    }

    free(weights.data);
    free(residuals.data);
    return status;
}

/* Computes all unknowns in the decoder's rows, once the steps cover them. */
static tutti_status solve_unknowns(const peeling_state *state)
{
    const tutti_decoder *decoder = state->decoder;
    tutti_matrix_view unknowns = tutti_matrix_view_create(decoder->rows, state->unknown_count, decoder->length);
    tutti_matrix_view inactive_values =
        tutti_matrix_view_allocate(decoder->code->algebra, state->inactive_count + 1, decoder->length);
    if (!inactive_values.data) return TUTTI_NO_MEMORY;

    tutti_status status = state->inactive_count ? solve_inactive_unknowns(state, unknowns, inactive_values) : TUTTI_OK;
    if (!status) replay_steps(state, unknowns, true, inactive_values);
    free(inactive_values.data);
    return status;
}

/* On failure, sets `requested_source`, unless it is nullptr, to the last inactive unknown: the fewest equations contain
 * that one, often none. */
static tutti_status decode_blocks(const tutti_decoder *decoder, bool can_inactivate, int *requested_source)
{
    peeling_state state;
    tutti_status status = allocate_peeling(&state, decoder);
    if (status) return status;

    init_degrees(&state);
    int last_inactive = -1;
    bool is_complete = drain_ripple(&state);
    while (!is_complete && can_inactivate) {
        last_inactive = select_inactive_unknown(&state);
        add_step(&state, last_inactive, INACTIVE);
        state.inactive_count++;
        is_complete = drain_ripple(&state);
    }

    status = is_complete ? solve_unknowns(&state) : TUTTI_INACCURATE;
    if (status && requested_source) *requested_source = last_inactive;
    free(state.degrees);
    return status;
}

tutti_status tutti_peel_or_wait(tutti_decoder *decoder)
{
    return decode_blocks(decoder, false, nullptr);
}

tutti_status tutti_peel_or_inactivate(tutti_decoder *decoder)
{
    return decode_blocks(decoder, true, nullptr);
}

tutti_status tutti_peel_or_request(tutti_decoder *decoder)
{
    return decode_blocks(decoder, true, &decoder->requested_source);
}
