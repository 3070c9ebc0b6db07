/* Grouping ranks by state, call and call site. Peers do not split a group, so a ring of 10,000 receives is one. */
#include "hang/notice.h"

#include "common/symbols.h"
#include "util/base.h"

#include <stdlib.h>
#include <string.h>

constexpr int MAX_PRINTED_GROUPS = 6;

/* Ranks answer at slightly different times, so `tutti status` bases causes only on ranks that have waited this long. */
constexpr double STATUS_BLOCKED_SECONDS = 2;

typedef struct {
    int rank;
    const tutti_rank_snapshot *snapshot;
    tutti_phrase comm; /* empty if the call has none */
} grouped_rank;

typedef struct {
    const grouped_rank *members; /* in the order of their ranks */
    int count;
} rank_group;

static const char *get_name(tutti_mpi_function function)
{
    return tutti_mpi_function_get_traits(function)->name;
}

static bool is_waiting(const tutti_rank_snapshot *snapshot)
{
    return snapshot->state == TUTTI_STATE_IN_CALL || snapshot->state == TUTTI_STATE_POLLING;
}

static bool shows_call(const tutti_rank_snapshot *snapshot)
{
    return snapshot->state != TUTTI_STATE_UNREACHABLE && snapshot->state < TUTTI_STATE_FINISHED;
}

/* Returns the call that has the communicator and the peers: the one that created the only request, if there is such. */
static const tutti_call_record *get_subject(const tutti_rank_snapshot *snapshot)
{
    bool has_known_request = snapshot->request_count == 1 && snapshot->requests[0].function != TUTTI_MPI_NONE;
    return has_known_request && is_waiting(snapshot) ? &snapshot->requests[0] : &snapshot->call;
}

/* Members that compare equal form a group. */
static int compare_locations(const grouped_rank *left, const grouped_rank *right)
{
    const tutti_rank_snapshot *a = left->snapshot, *b = right->snapshot;
    if (a->state != b->state) return (int)a->state - (int)b->state;
    if (!shows_call(a)) return 0;

    int order = a->call.function - b->call.function;
    if (!order) order = get_subject(a)->function - get_subject(b)->function;
    if (!order) order = strcmp(left->comm.text, right->comm.text);
    if (!order) order = strcmp(a->python_site, b->python_site);
    if (!order) order = strcmp(a->module, b->module);
    if (!order) order = (a->address > b->address) - (a->address < b->address);
    return order;
}

static int compare_members(const void *left, const void *right)
{
    const grouped_rank *a = left, *b = right;
    int order = compare_locations(a, b);
    return order ? order : a->rank - b->rank;
}

/* The groups that are most likely to hold the cause come first: those outside MPI, and then the small ones. */
static int compare_groups(const void *left, const void *right)
{
    const rank_group *a = left, *b = right;
    int order = (int)a->members->snapshot->state - (int)b->members->snapshot->state;
    if (!order) order = a->count - b->count;
    return order ? order : a->members->rank - b->members->rank;
}

tutti_phrase tutti_hang_describe_site(const tutti_rank_snapshot *snapshot)
{
    tutti_phrase phrase;
    if (*snapshot->python_site) {
        snprintf(phrase.text, sizeof phrase.text, "%.95s", snapshot->python_site);
        return phrase;
    }

    tutti_call_site site = {.module = *snapshot->module ? snapshot->module : nullptr, .address = snapshot->address};
    tutti_symbols_resolve(&site, 1);
    site.function[sizeof phrase.text / 2] = 0; /* a C++ name must leave space for the file and the line */
    tutti_call_site_format(&site, phrase.text, sizeof phrase.text);
    return phrase;
}

/* The values that one parameter has in a group. */
typedef struct {
    int value, count; /* `count` is 0 for none, 1 if all equal `value`, and 2 if they differ */
} common_value;

static void add_value(common_value *common, int value)
{
    if (!common->count) *common = (common_value){value, 1};
    if (common->value != value) common->count = 2;
}

typedef struct {
    tutti_rank_set ranks;
    bool has_any_source;
    common_value tag;
} peer_summary;

/* The peers on an untracked communicator cannot be translated, so they appear only if `keeps_untracked` is set. */
static void add_peer(peer_summary *summary, const tutti_job_snapshot *job, const tutti_call_record *call, int peer,
                     int tag, bool keeps_untracked)
{
    if (peer == TUTTI_NO_RANK || peer == TUTTI_PROC_NULL) return;

    add_value(&summary->tag, tag);
    if (peer == TUTTI_ANY_SOURCE)
        summary->has_any_source = true;
    else if (call->comm_id != TUTTI_UNKNOWN_COMM_ID)
        tutti_rank_set_add(&summary->ranks, tutti_job_snapshot_translate_rank(job, call->comm_id, peer));
    else if (keeps_untracked)
        tutti_rank_set_add(&summary->ranks, peer);
}

static void print_peers(const peer_summary *summary, const char *preposition, FILE *out)
{
    if (summary->has_any_source)
        fprintf(out, " %s any rank", preposition);
    else if (summary->ranks.count)
        fprintf(out, " %s %s", preposition, tutti_rank_set_format(&summary->ranks).text);
    else
        return;

    if (summary->tag.count == 1 && summary->tag.value != TUTTI_ANY_TAG) fprintf(out, " (tag %d)", summary->tag.value);
}

static void print_arguments(const tutti_job_snapshot *job, rank_group group, FILE *out)
{
    peer_summary destinations = {.ranks = tutti_rank_set_create(job->rank_count)};
    peer_summary sources = {.ranks = tutti_rank_set_create(job->rank_count)};
    common_value root = {};
    for (int i = 0; i < group.count; i++) {
        const tutti_rank_snapshot *snapshot = group.members[i].snapshot;
        const tutti_call_record *calls = snapshot->request_count ? snapshot->requests : &snapshot->call;
        int call_count = MAX(1, MIN(snapshot->request_count, TUTTI_MAX_AWAITED_REQUESTS));
        for (const tutti_call_record *call = calls; call < calls + call_count; call++) {
            add_peer(&destinations, job, call, call->destination, call->send_tag, call_count == 1);
            add_peer(&sources, job, call, call->source, call->receive_tag, call_count == 1);
        }
        if (get_subject(snapshot)->root != TUTTI_NO_RANK) add_value(&root, get_subject(snapshot)->root);
    }

    print_peers(&destinations, "to", out);
    print_peers(&sources, "from", out);
    if (root.count == 1) fprintf(out, " with root %d", root.value);
    if (root.count > 1) fputs(" with different roots", out);
    tutti_rank_set_free(&destinations.ranks);
    tutti_rank_set_free(&sources.ranks);
}

static void print_call(const tutti_job_snapshot *job, rank_group group, FILE *out)
{
    const tutti_rank_snapshot *first = group.members->snapshot;
    fprintf(out, "%s %s", first->state == TUTTI_STATE_POLLING ? "polling" : "in", get_name(first->call.function));
    if (get_subject(first) != &first->call) fprintf(out, " for %s", get_name(get_subject(first)->function));
    print_arguments(job, group, out);
}

static void print_state(const tutti_job_snapshot *job, rank_group group, FILE *out)
{
    const tutti_rank_snapshot *first = group.members->snapshot;
    double idle_seconds = first->idle_seconds;
    for (int i = 0; i < group.count; i++) idle_seconds = MIN(idle_seconds, group.members[i].snapshot->idle_seconds);

    const char *call = get_name(first->call.function);
    switch (first->state) {
    case TUTTI_STATE_DEAD: fprintf(out, "dead; the last call was %s", call); break;
    case TUTTI_STATE_STOPPED: fprintf(out, "stopped; the last call was %s", call); break;
    case TUTTI_STATE_UNREACHABLE: fputs("no answer", out); break;
    case TUTTI_STATE_OUTSIDE_MPI:
        fprintf(out, "outside MPI for %s, since %s", tutti_duration_format(idle_seconds).text, call);
        break;
    case TUTTI_STATE_POLLING:
    case TUTTI_STATE_IN_CALL: print_call(job, group, out); break;
    case TUTTI_STATE_FINISHED: fputs("past MPI_Finalize", out); break;
    case TUTTI_STATE_UNMONITORED: fputs("not monitored", out); break;
    }
}

/* Writes one line for the ranks and their call, and one for the call site and the communicator. */
static void print_group(const tutti_job_snapshot *job, rank_group group, FILE *out)
{
    const tutti_rank_snapshot *first = group.members->snapshot;
    TUTTI_AUTO_RANK_SET ranks = tutti_rank_set_create(job->rank_count);
    bool has_one_host = *first->host;
    for (int i = 0; i < group.count; i++) {
        tutti_rank_set_add(&ranks, group.members[i].rank);
        if (strcmp(group.members[i].snapshot->host, first->host) != 0) has_one_host = false;
    }

    fprintf(out, "  %s", tutti_rank_set_format(&ranks).text);
    if (has_one_host) fprintf(out, " on %.*s", (int)strcspn(first->host, "."), first->host);
    fputs(": ", out);
    print_state(job, group, out);
    fputc('\n', out);

    const char *comm = group.members->comm.text;
    if (!shows_call(first) || (!*first->python_site && !*first->module && !*comm)) return;

    bool is_current_line = *first->python_site && !is_waiting(first);
    fprintf(out, "      %s %s%s%s\n", is_current_line ? "now in" : "called from", tutti_hang_describe_site(first).text,
            *comm ? ", on " : "", comm);
}

/* Returns the number of groups. */
static int create_groups(const tutti_job_snapshot *job, grouped_rank *members, rank_group *groups)
{
    for (int rank = 0; rank < job->rank_count; rank++) {
        const tutti_rank_snapshot *snapshot = job->ranks[rank];
        const tutti_call_record *subject = get_subject(snapshot);
        members[rank] = (grouped_rank){.rank = rank, .snapshot = snapshot};
        if (is_waiting(snapshot) && subject->has_comm)
            members[rank].comm = tutti_job_snapshot_describe_comm(job, subject->comm_id);
    }
    qsort(members, job->rank_count, sizeof *members, compare_members);

    int group_count = 0;
    for (int i = 0; i < job->rank_count; i++) {
        if (i == 0 || compare_locations(&members[i - 1], &members[i])) groups[group_count++].members = &members[i];
        groups[group_count - 1].count++;
    }
    qsort(groups, group_count, sizeof *groups, compare_groups);
    return group_count;
}

/* Of more than `max_count` groups, prints the first ones and the largest of the rest. */
static void print_groups(const tutti_job_snapshot *job, int max_count, FILE *out)
{
    grouped_rank *members = tutti_monitor_allocate(job->rank_count, sizeof *members);
    rank_group *groups = tutti_monitor_allocate(job->rank_count, sizeof *groups);
    int group_count = create_groups(job, members, groups);
    int printed_count = MIN(group_count, max_count);

    int last = printed_count - 1;
    for (int i = printed_count; i < group_count; i++)
        if (groups[i].count > groups[last].count) last = i;
    groups[printed_count - 1] = groups[last];

    int omitted_rank_count = job->rank_count;
    for (int i = 0; i < printed_count; i++) {
        print_group(job, groups[i], out);
        omitted_rank_count -= groups[i].count;
    }
    if (omitted_rank_count)
        fprintf(out, "  %d more ranks in %d groups, which 'tutti status --all' lists\n", omitted_rank_count,
                group_count - printed_count);
    free(groups);
    free(members);
}

static int count_ranks_in_state(const tutti_job_snapshot *job, tutti_rank_state state)
{
    int count = 0;
    for (int rank = 0; rank < job->rank_count; rank++) count += job->ranks[rank]->state == state;
    return count;
}

tutti_hang_severity tutti_hang_print_notice(const tutti_job_snapshot *job, double hang_seconds,
                                            tutti_hang_severity printed_severity, FILE *out)
{
    double idle_seconds = tutti_job_snapshot_get_idle_seconds(job);
    int unmonitored_count = count_ranks_in_state(job, TUTTI_STATE_UNMONITORED);
    bool is_suspended = count_ranks_in_state(job, TUTTI_STATE_STOPPED) + unmonitored_count == job->rank_count;
    if (idle_seconds < hang_seconds || is_suspended) return TUTTI_HANG_NONE;

    char *causes = nullptr;
    size_t causes_bytes;
    FILE *causes_out = open_memstream(&causes, &causes_bytes);
    if (!causes_out) return TUTTI_HANG_NONE;
    tutti_hang_severity severity = tutti_hang_print_causes(job, hang_seconds, causes_out);
    if (fclose(causes_out) || severity <= printed_severity) {
        free(causes);
        return TUTTI_HANG_NONE;
    }

    fprintf(out, "tutti: no %srank has made MPI progress for %s. The job keeps running, with its ranks here:\n",
            unmonitored_count ? "monitored " : "", tutti_duration_format(idle_seconds).text);
    print_groups(job, MAX_PRINTED_GROUPS, out);
    fputs(causes, out);
    if (severity == TUTTI_HANG_POSSIBLE)
        fputs("tutti: this may just be a long computation, so the notice is not repeated; see --hang-seconds.\n", out);
    if (severity == TUTTI_HANG_UNEXPLAINED)
        fputs("tutti: every rank waits in MPI. Unless a transfer takes this long, the job hangs.\n", out);
    free(causes);
    return severity;
}

void tutti_hang_print_status(const tutti_job_snapshot *job, double hang_seconds, bool lists_all_groups, FILE *out)
{
    fprintf(out, "The last MPI progress was %s ago. The ranks are here:\n",
            tutti_duration_format(tutti_job_snapshot_get_idle_seconds(job)).text);
    print_groups(job, lists_all_groups ? job->rank_count : MAX_PRINTED_GROUPS, out);
    tutti_hang_print_causes(job, MIN(hang_seconds, STATUS_BLOCKED_SECONDS), out);
}
