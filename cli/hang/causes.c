/* The causes follow from a wait-for graph. Its nodes are the ranks, and one node for each set of ranks that several may
 * wait for: those missing from a collective, and the members of a communicator for MPI_ANY_SOURCE.
 *
 * A monitor cannot see which requests of an MPI_Waitall are complete. So edges only say that a rank waits for at least
 * one of its successors, and a deadlock is reported only if no path leaves the blocked ranks. */
#include "hang/causes.h"

#include "util/base.h"

#include <stdlib.h>
#include <unistd.h>

constexpr int MAX_PRINTED_COLLECTIVES = 2;
constexpr int MAX_PRINTED_CYCLE_RANKS = 3;
constexpr int NO_NODE = -1;

typedef struct {
    int from, to;
} wait_edge;

/* A node for a set of ranks. */
typedef struct {
    tutti_hash_entry entry;
    tutti_call_record call; /* the collective, or a receive from MPI_ANY_SOURCE */
    int node;
    int missing_count; /* of the members that have not entered the collective */
    bool is_printed;
} set_node;

typedef struct {
    bool can_progress; /* it is not blocked, or it may wait for something outside the graph */
    int successor_count;
    size_t first_edge;
} node_state;

typedef struct {
    const tutti_job_snapshot *job;
    double blocked_seconds;
    FILE *out;

    node_state *nodes; /* the ranks, and then the sets */
    int node_count;
    set_node *sets;
    tutti_hash_table sets_by_key;
    wait_edge *edges; /* those of one node are adjacent */
    size_t edge_count, edge_capacity;
} wait_graph;

static const char *get_name(tutti_mpi_function function)
{
    return tutti_mpi_function_get_traits(function)->name;
}

static const char *select_verb(const tutti_rank_set *subject, const char *singular, const char *plural)
{
    return subject->count == 1 ? singular : plural;
}

static bool has_called_finalize(const tutti_rank_snapshot *rank)
{
    return rank->call.function == TUTTI_MPI_FINALIZE;
}

/* A rank in MPI_Finalize is where paths end, since it will not communicate again. */
static bool is_blocked(const wait_graph *graph, int rank)
{
    const tutti_rank_snapshot *snapshot = graph->job->ranks[rank];
    bool has_waited = snapshot->state == TUTTI_STATE_IN_CALL && snapshot->idle_seconds >= graph->blocked_seconds;
    return has_waited && !has_called_finalize(snapshot);
}

/* Building the graph. */

static void add_edge(wait_graph *graph, int from, int to)
{
    if (!tutti_reserve(&graph->edges, &graph->edge_capacity, graph->edge_count + 1, sizeof *graph->edges))
        _exit(EXIT_FAILURE);

    node_state *node = &graph->nodes[from];
    if (!node->successor_count) node->first_edge = graph->edge_count;
    node->successor_count++;
    graph->edges[graph->edge_count++] = (wait_edge){from, to};
}

/* Returns the node for the communicator and the collective number of `call`, and creates it on first use. */
static int get_set_node(wait_graph *graph, const tutti_call_record *call)
{
    uint64_t key = call->comm_id ^ tutti_hash_fibonacci(call->collective_number);
    tutti_hash_entry *entry = tutti_hash_table_find(&graph->sets_by_key, key);
    if (entry) return TUTTI_CONTAINER_OF(entry, set_node, entry)->node;

    set_node *set = &graph->sets[graph->node_count - graph->job->rank_count];
    *set = (set_node){.entry.key = key, .call = *call, .node = graph->node_count};
    graph->node_count++;
    tutti_hash_table_insert(&graph->sets_by_key, &set->entry);
    return set->node;
}

static void add_peer_edge(wait_graph *graph, int rank, const tutti_call_record *call, int peer)
{
    if (peer == TUTTI_NO_RANK || peer == TUTTI_PROC_NULL) return;

    int node = peer == TUTTI_ANY_SOURCE ? get_set_node(graph, call)
                                        : tutti_job_snapshot_translate_rank(graph->job, call->comm_id, peer);
    if (node == TUTTI_NO_RANK)
        graph->nodes[rank].can_progress = true;
    else
        add_edge(graph, rank, node);
}

static void add_call_edges(wait_graph *graph, int rank, const tutti_call_record *call)
{
    bool has_peer = call->source != TUTTI_NO_RANK || call->destination != TUTTI_NO_RANK;
    bool is_persistent = tutti_mpi_function_get_traits(call->function)->mode == TUTTI_RETURNS_PERSISTENT_REQUEST;
    if (call->collective_number && !is_persistent) {
        add_edge(graph, rank, get_set_node(graph, call));
    } else if (has_peer && call->comm_id != TUTTI_UNKNOWN_COMM_ID) {
        add_peer_edge(graph, rank, call, call->source);
        add_peer_edge(graph, rank, call, call->destination);
    } else {
        graph->nodes[rank].can_progress = true;
    }
}

static void add_rank_edges(wait_graph *graph, int rank)
{
    const tutti_rank_snapshot *snapshot = graph->job->ranks[rank];
    if (!is_blocked(graph, rank)) return;

    /* Another thread may yet send, and further requests may wait for anything. */
    if (snapshot->thread_count > 1 || snapshot->request_count > TUTTI_MAX_AWAITED_REQUESTS)
        graph->nodes[rank].can_progress = true;

    if (!snapshot->request_count) add_call_edges(graph, rank, &snapshot->call);
    for (int i = 0; i < MIN(snapshot->request_count, TUTTI_MAX_AWAITED_REQUESTS); i++)
        add_call_edges(graph, rank, &snapshot->requests[i]);
}

static bool has_entered(const tutti_comm_member *member, const tutti_call_record *collective)
{
    return member->comm->collective_count >= collective->collective_number;
}

/* The record of a rank that no longer answers is out of date. */
static bool is_missing(const wait_graph *graph, const tutti_comm_member *member, const tutti_call_record *collective)
{
    return !has_entered(member, collective) && graph->job->ranks[member->rank]->state != TUTTI_STATE_UNREACHABLE;
}

static void add_set_edges(wait_graph *graph, set_node *set)
{
    tutti_member_list list = tutti_job_snapshot_get_members(graph->job, set->call.comm_id);
    if (!list.count || list.count < (size_t)list.members[0].comm->rank_count)
        graph->nodes[set->node].can_progress = true;

    bool is_collective = set->call.collective_number;
    for (size_t i = 0; i < list.count; i++) {
        const tutti_comm_member *member = &list.members[i];
        if (!is_collective || !has_entered(member, &set->call)) add_edge(graph, set->node, member->rank);
        if (is_collective && is_missing(graph, member, &set->call)) set->missing_count++;
    }
}

static int get_set_count(const wait_graph *graph)
{
    return graph->node_count - graph->job->rank_count;
}

static void build_graph(wait_graph *graph)
{
    int rank_count = graph->job->rank_count;
    size_t max_set_count = (size_t)rank_count * TUTTI_MAX_AWAITED_REQUESTS;
    graph->nodes = tutti_monitor_allocate(rank_count + max_set_count, sizeof *graph->nodes);
    graph->sets = tutti_monitor_allocate(max_set_count, sizeof *graph->sets);
    graph->node_count = rank_count;

    for (int rank = 0; rank < rank_count; rank++) add_rank_edges(graph, rank);
    for (int i = 0; i < get_set_count(graph); i++) add_set_edges(graph, &graph->sets[i]);
    for (int node = 0; node < graph->node_count; node++)
        if (!graph->nodes[node].successor_count) graph->nodes[node].can_progress = true;
}

static int compare_edge_targets(const void *left, const void *right)
{
    return ((const wait_edge *)left)->to - ((const wait_edge *)right)->to;
}

/* Sets `can_progress` of every node from which a node with `can_progress` is reachable. */
static void propagate_progress(wait_graph *graph)
{
    wait_edge *reversed = tutti_monitor_allocate(graph->edge_count, sizeof *reversed);
    for (size_t i = 0; i < graph->edge_count; i++) reversed[i] = graph->edges[i];
    qsort(reversed, graph->edge_count, sizeof *reversed, compare_edge_targets);

    /* The edges into a node start at this index of `reversed`. */
    size_t *first_edges = tutti_monitor_allocate(graph->node_count, sizeof *first_edges);
    for (size_t i = graph->edge_count; i > 0; i--) first_edges[reversed[i - 1].to] = i - 1;

    int *stack = tutti_monitor_allocate(graph->node_count, sizeof *stack), depth = 0;
    for (int node = 0; node < graph->node_count; node++)
        if (graph->nodes[node].can_progress) stack[depth++] = node;

    while (depth > 0) {
        int node = stack[--depth];
        for (size_t i = first_edges[node]; i < graph->edge_count && reversed[i].to == node; i++) {
            node_state *waiter = &graph->nodes[reversed[i].from];
            if (!waiter->can_progress) stack[depth++] = reversed[i].from;
            waiter->can_progress = true;
        }
    }
    free(stack);
    free(first_edges);
    free(reversed);
}

/* The causes. Each function that returns bool returns whether it has printed a fault. */

static bool print_ranks_in_state(const wait_graph *graph, tutti_rank_state state, const char *singular,
                                 const char *plural)
{
    TUTTI_AUTO_RANK_SET ranks = tutti_rank_set_create(graph->job->rank_count);
    for (int rank = 0; rank < graph->job->rank_count; rank++)
        if (graph->job->ranks[rank]->state == state) tutti_rank_set_add(&ranks, rank);

    if (ranks.count)
        fprintf(graph->out, "tutti: %s %s.\n", tutti_rank_set_format(&ranks).text,
                select_verb(&ranks, singular, plural));
    return ranks.count;
}

static bool print_lost_ranks(const wait_graph *graph)
{
    bool has_dead = print_ranks_in_state(graph, TUTTI_STATE_DEAD, "has died, or exited without MPI_Finalize",
                                         "have died, or exited without MPI_Finalize");
    bool has_stopped = print_ranks_in_state(graph, TUTTI_STATE_STOPPED, "is stopped by a signal or a debugger",
                                            "are stopped by a signal or a debugger");
    bool has_unreachable = print_ranks_in_state(graph, TUTTI_STATE_UNREACHABLE, "does not answer; its host may be down",
                                                "do not answer; their hosts may be down");
    return has_dead || has_stopped || has_unreachable;
}

/* Returns what `member` called as the collective with the number of `call`, or null if that is unknown. */
static const tutti_collective_record *find_in_history(const tutti_comm_member *member, const tutti_call_record *call)
{
    if (!has_entered(member, call)) return nullptr;
    if (member->comm->collective_count - call->collective_number >= TUTTI_COLLECTIVE_HISTORY) return nullptr;
    return &member->comm->history[call->collective_number % TUTTI_COLLECTIVE_HISTORY];
}

static bool is_same_collective(const tutti_collective_record *a, const tutti_collective_record *b)
{
    return a->function == b->function && a->root == b->root;
}

static void print_callers(const wait_graph *graph, const tutti_rank_set *ranks,
                          const tutti_collective_record *collective)
{
    fprintf(graph->out, "%s called %s", tutti_rank_set_format(ranks).text, get_name(collective->function));
    if (collective->root != TUTTI_NO_RANK) fprintf(graph->out, " with root %d", collective->root);
}

static bool print_mismatch(const wait_graph *graph, const tutti_call_record *call)
{
    tutti_member_list list = tutti_job_snapshot_get_members(graph->job, call->comm_id);
    const tutti_collective_record *first = nullptr, *second = nullptr;
    TUTTI_AUTO_RANK_SET first_ranks = tutti_rank_set_create(graph->job->rank_count);
    TUTTI_AUTO_RANK_SET second_ranks = tutti_rank_set_create(graph->job->rank_count);
    for (size_t i = 0; i < list.count; i++) {
        const tutti_collective_record *called = find_in_history(&list.members[i], call);
        if (!called) continue;

        if (!first) first = called;
        if (!second && !is_same_collective(called, first)) second = called;
        if (is_same_collective(called, first)) tutti_rank_set_add(&first_ranks, list.members[i].rank);
        if (second && is_same_collective(called, second)) tutti_rank_set_add(&second_ranks, list.members[i].rank);
    }
    if (!second) return false;

    fprintf(graph->out, "tutti: the collectives on %s do not match:\n  ",
            tutti_job_snapshot_describe_comm(graph->job, call->comm_id).text);
    print_callers(graph, &first_ranks, first);
    fputs(", but ", graph->out);
    print_callers(graph, &second_ranks, second);
    fputs(".\n", graph->out);
    return true;
}

static bool print_first_mismatch(const wait_graph *graph)
{
    for (int i = 0; i < get_set_count(graph); i++)
        if (graph->sets[i].call.collective_number && print_mismatch(graph, &graph->sets[i].call)) return true;
    return false;
}

static void print_missing_ranks(const wait_graph *graph, const tutti_call_record *call)
{
    tutti_member_list list = tutti_job_snapshot_get_members(graph->job, call->comm_id);
    TUTTI_AUTO_RANK_SET missing = tutti_rank_set_create(graph->job->rank_count);
    for (size_t i = 0; i < list.count; i++)
        if (is_missing(graph, &list.members[i], call)) tutti_rank_set_add(&missing, list.members[i].rank);

    fprintf(graph->out, "tutti: %s %s not entered %s on %s.\n", tutti_rank_set_format(&missing).text,
            select_verb(&missing, "has", "have"), get_name(call->function),
            tutti_job_snapshot_describe_comm(graph->job, call->comm_id).text);
}

/* A collective that lacks few ranks is nearer to the cause than one that lacks all ranks that wait in it. */
static void print_incomplete_collectives(wait_graph *graph)
{
    for (int printed_count = 0; printed_count < MAX_PRINTED_COLLECTIVES; printed_count++) {
        set_node *best = nullptr;
        for (set_node *set = graph->sets; set < graph->sets + get_set_count(graph); set++)
            if (set->missing_count && !set->is_printed && (!best || set->missing_count < best->missing_count))
                best = set;
        if (!best) return;

        best->is_printed = true;
        print_missing_ranks(graph, &best->call);
    }
}

/* Returns whether `edge` certainly holds: it leads to a rank that is missing from a collective, or to an only peer. */
static bool is_certain(const wait_graph *graph, wait_edge edge)
{
    int rank_count = graph->job->rank_count;
    if (edge.from >= rank_count) return graph->sets[edge.from - rank_count].call.collective_number;
    return graph->nodes[edge.from].successor_count == 1 && graph->job->ranks[edge.from]->request_count <= 1;
}

static bool print_finalized_ranks(const wait_graph *graph)
{
    TUTTI_AUTO_RANK_SET ranks = tutti_rank_set_create(graph->job->rank_count);
    for (size_t i = 0; i < graph->edge_count; i++) {
        wait_edge edge = graph->edges[i];
        if (edge.to < graph->job->rank_count && has_called_finalize(graph->job->ranks[edge.to]) &&
            is_certain(graph, edge))
            tutti_rank_set_add(&ranks, edge.to);
    }

    if (ranks.count)
        fprintf(graph->out, "tutti: %s %s called MPI_Finalize, but others still wait for %s.\n",
                tutti_rank_set_format(&ranks).text, select_verb(&ranks, "has", "have"),
                select_verb(&ranks, "it", "them"));
    return ranks.count;
}

/* Returns the first rank that `rank` waits for, or NO_NODE if that is uncertain. */
static int get_awaited_rank(const wait_graph *graph, int rank)
{
    wait_edge edge = graph->edges[graph->nodes[rank].first_edge];
    if (!is_certain(graph, edge)) return NO_NODE;
    if (edge.to < graph->job->rank_count) return edge.to;

    edge = graph->edges[graph->nodes[edge.to].first_edge];
    return is_certain(graph, edge) ? edge.to : NO_NODE;
}

/* Follows the edges from the deadlocked `rank`. Returns the first rank that repeats, or NO_NODE. */
static int find_cycle(const wait_graph *graph, int rank)
{
    TUTTI_AUTO_RANK_SET visited = tutti_rank_set_create(graph->job->rank_count);
    while (rank != NO_NODE && !visited.contains[rank]) {
        tutti_rank_set_add(&visited, rank);
        rank = get_awaited_rank(graph, rank);
    }
    return rank;
}

static void print_cycle(const wait_graph *graph, int first_rank)
{
    fputs("tutti: deadlock: each of these ranks waits for the next:\n  ", graph->out);
    int length = 0, rank = first_rank;
    do {
        if (length < MAX_PRINTED_CYCLE_RANKS)
            fprintf(graph->out, "%d in %s -> ", rank, get_name(graph->job->ranks[rank]->call.function));
        length++;
        rank = get_awaited_rank(graph, rank);
    } while (rank != first_rank);

    if (length > MAX_PRINTED_CYCLE_RANKS) fprintf(graph->out, "%d more -> ", length - MAX_PRINTED_CYCLE_RANKS);
    fprintf(graph->out, "%d\n", first_rank);
}

static bool print_deadlock(const wait_graph *graph)
{
    TUTTI_AUTO_RANK_SET deadlocked = tutti_rank_set_create(graph->job->rank_count);
    int first_rank = NO_NODE;
    for (int rank = graph->job->rank_count - 1; rank >= 0; rank--) {
        if (graph->nodes[rank].can_progress) continue;
        tutti_rank_set_add(&deadlocked, rank);
        first_rank = rank;
    }
    if (!deadlocked.count) return false;

    int cycle_rank = find_cycle(graph, first_rank);
    if (cycle_rank != NO_NODE)
        print_cycle(graph, cycle_rank);
    else
        fprintf(graph->out, "tutti: deadlock: %s %s.\n", tutti_rank_set_format(&deadlocked).text,
                select_verb(&deadlocked, "waits only for itself", "wait only for each other"));
    return true;
}

static bool may_be_working(const tutti_rank_snapshot *rank)
{
    if (rank->state == TUTTI_STATE_FINISHED) return false;
    if (rank->state != TUTTI_STATE_IN_CALL || rank->thread_count > 1) return true;
    return tutti_mpi_function_get_traits(rank->call.function)->kind == TUTTI_FUNCTION_FILE_ACCESS;
}

tutti_hang_severity tutti_hang_print_causes(const tutti_job_snapshot *job, double blocked_seconds, FILE *out)
{
    wait_graph graph = {.job = job, .blocked_seconds = blocked_seconds, .out = out};
    build_graph(&graph);
    propagate_progress(&graph);

    bool has_lost_ranks = print_lost_ranks(&graph);
    bool has_mismatch = print_first_mismatch(&graph);
    if (!has_mismatch) print_incomplete_collectives(&graph);
    bool has_fault = has_mismatch || print_finalized_ranks(&graph) || print_deadlock(&graph);

    tutti_hash_table_clear(&graph.sets_by_key, nullptr);
    free(graph.edges);
    free(graph.sets);
    free(graph.nodes);
    if (has_lost_ranks || has_fault) return TUTTI_HANG_EXPLAINED;

    for (int rank = 0; rank < job->rank_count; rank++)
        if (may_be_working(job->ranks[rank])) return TUTTI_HANG_POSSIBLE;
    return TUTTI_HANG_UNEXPLAINED;
}
