/* The trees are written out here. tests/mpi/arithmetic.c checks the encoding that this uses. */
#include "simulator/reference_sum.h"

#include "reduction/fixed_point.h"
#include "simulator/scheduler.h"

/* Overwrites `terms`. */
static double add_in_pairs(double *terms, int count)
{
    for (int size = 1; size < count; size *= 2)
        for (int first = 0; first + size < count; first += 2 * size) terms[first] += terms[first + size];
    return terms[0];
}

static double add_terms_of_host(const tutti_layout *layout, const double *terms, int host)
{
    double host_terms[SIM_MAX_RANKS] = {};
    int count = 0;
    for (int rank = 0; rank < layout->rank_count; rank++)
        if (layout->host_of[rank] == host) host_terms[count++] = terms[rank];
    return add_in_pairs(host_terms, count);
}

double reference_sum_compute(const tutti_layout *layout, const double *terms, size_t total_bytes)
{
    double host_sums[SIM_MAX_RANKS] = {};
    bool is_added[SIM_MAX_RANKS] = {};
    int host_count = 0;
    for (int rank = 0; rank < layout->rank_count; rank++) {
        int host = layout->host_of[rank];
        if (!is_added[host]) host_sums[host_count++] = add_terms_of_host(layout, terms, host);
        is_added[host] = true;
    }
    if (host_count <= 2 || total_bytes <= 64 << 10) return add_in_pairs(host_sums, host_count);

    double sum;
    tutti_fixed_point format = tutti_fixed_point_get_format(sizeof sum, host_count, TUTTI_PORTABLE);
    tutti_fixed_point_sum(&format, (char *)&sum, (char *)host_sums, sizeof sum, host_count, sizeof sum);
    return sum;
}
