/* Selects the cheapest split that fits the workers, and explains a request that does not fit. */
#include "coded/math/matmul_selection.h"

#include "coded/math/modular.h"

#include <math.h>
#include <stdckdint.h>

constexpr int FLOPS_PER_ELEMENT_MOVED = 40; /* a core at 50 GFlop/s, and a root that moves 10 GB/s */
constexpr int MAX_STABLE_ERASURES = 2;      /* with more, real polynomial codes have ill-conditioned sets of replies */
constexpr int MAX_SPLIT_PRODUCT = 64 * TUTTI_MAX_WORKERS;

static bool is_prime(uint64_t odd_number)
{
    for (uint64_t divisor = 3; divisor * divisor <= odd_number; divisor += 2)
        if (odd_number % divisor == 0) return false;
    return true;
}

/* `packed` writes the p inner blocks as digits of one number, in a prime `radix` above every entry of C and every
 * worker's evaluation point. Modulo radix^p the higher cross terms vanish and C is the top digit. Returns that modulus,
 * or zero if it exceeds 64 bits. */
static uint64_t compute_packed_modulus(const tutti_product_request *request, int p, uint64_t *radix)
{
    if (request->bound > UINT32_MAX) return 0;

    *radix = (MAX(request->bound, (uint64_t)request->worker_count) + 1) | 1;
    while (!is_prime(*radix)) *radix += 2;

    uint64_t modulus = 1;
    for (int digit = 0; digit < p; digit++)
        if (ckd_mul(&modulus, modulus, *radix)) return 0;
    return modulus;
}

static int find_max_packed_digits(const tutti_product_request *request)
{
    uint64_t radix;
    int p = 1;
    while (compute_packed_modulus(request, p + 1, &radix)) p++;
    return p;
}

void tutti_bilinear_unpack(const tutti_bilinear *code, int64_t *entries, size_t count)
{
    if (!code->radix) return;

    uint64_t modulus = code->algebra.modulus;
    uint64_t top_digit_weight = modulus / code->radix;
    for (size_t i = 0; i < count; i++) {
        uint64_t residue = (uint64_t)entries[i] + (entries[i] < 0 ? modulus : 0);
        entries[i] = (int64_t)(residue / top_digit_weight);
    }
}

/* Returns `requested` or, if that is nullptr, the default for `split`. */
static const tutti_product_scheme *select_scheme(const tutti_product_scheme *requested, tutti_split split)
{
    if (requested) return requested;
    return &tutti_product_schemes[split.p == 1 ? TUTTI_KHATRI_RAO : TUTTI_ENTANGLED];
}

/* For a layer, returns the smaller count of the forward and the backward product. */
static int get_spare_count(const tutti_product_request *request, const tutti_product_scheme *scheme, tutti_split split,
                           int worker_count)
{
    int forward = tutti_product_scheme_get_spare_count(scheme, split, worker_count);
    if (!request->is_layer) return forward;

    int backward = tutti_product_scheme_get_spare_count(scheme, (tutti_split){split.p, split.a, 1}, worker_count);
    return MIN(forward, backward);
}

/* Returns the cost, in flops, of one worker's product and of all data that passes through the root. */
static double estimate_cost(const tutti_product_request *request, const tutti_product_scheme *scheme, tutti_split split)
{
    double height = ceil((double)request->row_count / split.a);
    double depth = ceil((double)request->inner_count / split.p);
    double width = ceil((double)request->column_count / split.b);
    if (request->is_layer) return height * depth + height + depth;

    int used_count;
    int threshold = scheme->get_threshold(split, request->worker_count, &used_count);
    double moved_elements = used_count * (height + width) * depth + threshold * height * width;
    return 2 * height * depth * width + FLOPS_PER_ELEMENT_MOVED * moved_elements;
}

static int get_max_inner_split(const tutti_product_request *request, const tutti_product_scheme *requested,
                               int straggler_count)
{
    if (tutti_product_scheme_is(requested, TUTTI_PACKED)) return find_max_packed_digits(request);
    if (!requested && !tutti_element_is_exact(request->element) && straggler_count > MAX_STABLE_ERASURES) return 1;
    return request->worker_count;
}

/* Returns the cheapest split that tolerates `straggler_count` stragglers, or zeros if there is none. */
static tutti_split find_best_split(const tutti_product_request *request, const tutti_product_scheme *requested,
                                   int straggler_count)
{
    int worker_count = request->worker_count;
    int max_p = get_max_inner_split(request, requested, straggler_count);
    tutti_split best = {};
    double min_cost = INFINITY;
    for (int a = 1; a <= worker_count; a++) {
        int max_b = request->is_layer ? 1 : worker_count / a;
        for (int b = 1; b <= max_b; b++) {
            for (int p = 1; p <= max_p; p++) {
                tutti_split split = {a, p, b};
                const tutti_product_scheme *scheme = select_scheme(requested, split);
                if (!tutti_product_scheme_accepts_split(scheme, split)) break;
                if (get_spare_count(request, scheme, split, worker_count) < straggler_count) break;

                double cost = estimate_cost(request, scheme, split);
                if (cost >= min_cost) continue;
                min_cost = cost;
                best = split;
            }
        }
    }
    return best;
}

static tutti_status report_too_few_workers(const tutti_product_request *request, const tutti_product_scheme *requested,
                                           tutti_split split, int straggler_count, tutti_error *error)
{
    const tutti_product_scheme *scheme = select_scheme(requested, split);
    int required_count;
    scheme->get_threshold(split, 1, &required_count);
    while (get_spare_count(request, scheme, split, required_count) < straggler_count) required_count++;

    int tolerable_count = MIN(straggler_count, request->worker_count - 1);
    tutti_split suggestion = find_best_split(request, requested, tolerable_count);
    return tutti_fail(error, TUTTI_INVALID,
                      "the code '%s' with the split %d,%d,%d needs %d ranks (the root and %d workers) to survive %d "
                      "straggler%s; on this job's ranks the split %d,%d,%d would fit and survive %d",
                      scheme->name, split.a, split.p, split.b, required_count + 1, required_count, straggler_count,
                      straggler_count == 1 ? "" : "s", suggestion.a, suggestion.p, suggestion.b, tolerable_count);
}

static tutti_status select_algebra(const tutti_product_request *request, tutti_bilinear *code, tutti_error *error)
{
    code->algebra = tutti_algebra_select(request->element);
    code->algebra.modulus = tutti_modular_choose_prime(request->bound);
    if (!tutti_product_scheme_is(code->scheme, TUTTI_PACKED)) return TUTTI_OK;

    if (request->element != TUTTI_INTEGER || request->has_negative)
        return tutti_fail(error, TUTTI_INVALID,
                          "the code 'packed' takes only integers that are not negative; use 'entangled'");
    if (code->split.p == 1) return TUTTI_OK;

    code->algebra.modulus = compute_packed_modulus(request, code->split.p, &code->radix);
    if (code->algebra.modulus) return TUTTI_OK;
    return tutti_fail(error, TUTTI_LIMIT,
                      "the entries are past the bound of the code 'packed': those of the product may reach %ju, and %d "
                      "such numbers do not fit in 64 bits; use a split with p = %d, or the code 'entangled'",
                      (uintmax_t)request->bound, code->split.p, find_max_packed_digits(request));
}

static bool has_split(const tutti_product_request *request)
{
    return request->split.a || request->split.p || request->split.b;
}

static tutti_status check_request(const tutti_product_request *request, tutti_error *error)
{
    tutti_split split = request->split;
    bool is_positive = split.a >= 1 && split.p >= 1 && split.b >= 1;
    if (has_split(request) && (!is_positive || (double)split.a * split.p * split.b > MAX_SPLIT_PRODUCT))
        return tutti_fail(error, TUTTI_INVALID, "a split has three numbers from 1 up, whose product is %d at most",
                          MAX_SPLIT_PRODUCT);
    if (request->straggler_count >= TUTTI_MAX_WORKERS)
        return tutti_fail(error, TUTTI_LIMIT, "there can be %d stragglers at most", TUTTI_MAX_WORKERS - 1);
    return TUTTI_OK;
}

/* The default is one straggler, unless the split is given or there is only one worker. */
static int get_straggler_count(const tutti_product_request *request, const tutti_product_scheme *requested)
{
    if (tutti_product_scheme_is(requested, TUTTI_UNCODED)) return 0;
    if (request->straggler_count) return MAX(0, request->straggler_count);
    return !has_split(request) && request->worker_count > 1 ? 1 : 0;
}

tutti_status tutti_bilinear_choose(const tutti_product_request *request, tutti_bilinear *code, tutti_error *error)
{
    const tutti_product_scheme *requested = nullptr;
    tutti_status status = request->name ? tutti_product_scheme_find(request->name, &requested, error) : TUTTI_OK;
    if (!status) status = check_request(request, error);
    if (status) return status;

    int straggler_count = get_straggler_count(request, requested);
    tutti_split split = has_split(request) ? request->split : find_best_split(request, requested, straggler_count);
    if (!split.a) split = (tutti_split){1, 1, 1};

    const tutti_product_scheme *scheme = select_scheme(requested, split);
    *code = (tutti_bilinear){.scheme = scheme, .split = split, .worker_count = request->worker_count};
    if (!tutti_product_scheme_accepts_split(scheme, split))
        return tutti_fail(error, TUTTI_INVALID, "the code '%s' takes splits of the form %s; 'entangled' takes %d,%d,%d",
                          scheme->name, scheme->split_pattern, split.a, split.p, split.b);
    if (get_spare_count(request, scheme, split, request->worker_count) < straggler_count)
        return report_too_few_workers(request, requested, split, straggler_count, error);
    return select_algebra(request, code, error);
}

tutti_status tutti_bilinear_choose_among(const tutti_product_request *request, int live_count, tutti_bilinear *code,
                                         tutti_error *error)
{
    tutti_status status = tutti_bilinear_choose(request, code, error);
    if (status || !live_count || live_count == request->worker_count) return status;

    tutti_product_request reduced = *request;
    reduced.worker_count = live_count;
    if (tutti_bilinear_choose(&reduced, code, nullptr) == TUTTI_OK) return TUTTI_OK;

    reduced.split = (tutti_split){};
    reduced.straggler_count = MIN(reduced.straggler_count, live_count - 1);
    return tutti_bilinear_choose(&reduced, code, error);
}
