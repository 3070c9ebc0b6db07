/* The lower bound of the node model, and the certificate that uses it and the known conditions for optimality. */
#include "algorithms/optimal_broadcast/bound.h"

#include <math.h>
#include <stdlib.h>

/* Sets ends[k] to a lower bound on the end of the send to the k-th waiting host, by assuming that all are as fast as
 * the fastest. That merges three ascending sequences: the existing sends, each receiver's first send, and the successor
 * of each new send. `new_ends` is scratch. Returns false if a send misses `deadline`. */
static bool compute_earliest_ends(const tutti_partial_broadcast *broadcast, double deadline, double *ends,
                                  double *new_ends)
{
    int existing = 0, first = 0, successor = 0, new_count = 0;
    for (int k = 0; k < broadcast->waiting_count; k++) {
        double existing_end = existing < broadcast->send_count ? broadcast->end[existing] : INFINITY;
        double first_end = first < k ? ends[first] + broadcast->latency + broadcast->cost[0] : INFINITY;
        double successor_end = successor < new_count ? new_ends[successor] + broadcast->cost[0] : INFINITY;
        ends[k] = MIN(existing_end, MIN(first_end, successor_end));
        if (ends[k] >= deadline) return false;

        if (ends[k] == existing_end) {
            existing++;
            continue;
        }
        if (ends[k] == first_end)
            first++;
        else
            successor++;
        new_ends[new_count++] = ends[k];
    }
    return true;
}

/* With their true costs, the hosts that can make a j-th send in time are at most a maximum matching of hosts to the
 * earliest arrivals. The sum over j, plus the existing sends, must cover all waiting hosts. */
bool tutti_model_can_meet_deadline(const tutti_partial_broadcast *broadcast, double deadline, double *scratch)
{
    if (!compute_earliest_ends(broadcast, deadline, scratch, scratch + broadcast->waiting_count)) return false;

    int send_count = broadcast->send_count;
    for (int j = 1, matched_count = broadcast->waiting_count; matched_count && send_count < broadcast->waiting_count;
         j++) {
        int candidate_count = matched_count;
        matched_count = 0;
        for (int host = candidate_count - 1; host >= 0; host--)
            if (scratch[matched_count] + broadcast->latency + j * broadcast->cost[host] < deadline) matched_count++;
        send_count += matched_count;
    }
    return send_count >= broadcast->waiting_count;
}

static bool is_divisor(double small, double large)
{
    return fabs(large / small - round(large / small)) < 1e-12;
}

static tutti_certificate_kind check_known_conditions(const tutti_node_model *model, const double *sorted_costs)
{
    double source_cost = model->cost[0];
    int slower_class_count = 0;
    bool are_multiples = true, is_source_fastest = true;

    for (int i = 0; i < model->host_count - 1; i++) {
        is_source_fastest &= sorted_costs[i] >= source_cost;
        slower_class_count += sorted_costs[i] > (i ? sorted_costs[i - 1] : source_cost);
        are_multiples &= is_divisor(MIN(source_cost, sorted_costs[i]), MAX(source_cost, sorted_costs[i])) &&
                         (!i || is_divisor(sorted_costs[i - 1], sorted_costs[i]));
    }

    if (is_source_fastest && slower_class_count <= 1) return TUTTI_CERTIFIED_BY_TWO_CLASSES;
    return are_multiples ? TUTTI_CERTIFIED_BY_MULTIPLES : TUTTI_UNCERTIFIED;
}

/* `costs` has the receivers' costs in ascending order, followed by scratch for three times as many values. */
static bool can_end_before(const tutti_node_model *model, double deadline, double *costs)
{
    int waiting_count = model->host_count - 1;
    double *ends = costs + waiting_count;
    int send_count = 0;
    while (send_count < waiting_count && (send_count + 1) * model->cost[0] < deadline) {
        ends[send_count] = (send_count + 1) * model->cost[0];
        send_count++;
    }

    tutti_partial_broadcast broadcast = {waiting_count, send_count, costs, ends, model->latency};
    return tutti_model_can_meet_deadline(&broadcast, deadline, ends + waiting_count);
}

tutti_status tutti_model_certify(const tutti_node_model *model, const tutti_model_tree *fnf,
                                 tutti_certificate *certificate, tutti_error *error)
{
    double *costs = tutti_allocate(model->host_count, 4 * sizeof *costs);
    if (!costs) return tutti_fail_memory(error);

    for (int i = 1; i < model->host_count; i++) costs[i - 1] = model->cost[fnf->order[i]];
    double low = 0;
    double high = tutti_model_get_deadline(model, fnf->time);

    *certificate =
        (tutti_certificate){model->latency > 0 ? TUTTI_UNCERTIFIED : check_known_conditions(model, costs), fnf->time};
    if (!certificate->kind && (model->host_count == 1 || !can_end_before(model, high, costs)))
        certificate->kind = TUTTI_CERTIFIED_BY_BOUND;

    for (int iteration = 0; !certificate->kind && iteration < 50; iteration++) {
        double middle = (low + high) / 2;
        if (can_end_before(model, middle, costs))
            high = middle;
        else
            low = middle;
        certificate->bound = low + model->latency;
    }

    free(costs);
    return TUTTI_OK;
}
