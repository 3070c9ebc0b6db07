/* The bins of Lee, Lam, Pedarsani, Papailiopoulos and Ramchandran, with useful rows in place of most padding. */
#include "coded/math/shuffle/bins.h"

#include "util/assertion.h"

#include <string.h>

static bool has_member(int set, int member)
{
    return (set >> member) & 1;
}

/* Returns the largest bin of `member` among the proper supersets of `set`, or nullptr if all are empty. */
static tutti_bin *find_largest_superset_bin(tutti_team_bins bins, int member_count, int set, int member)
{
    tutti_bin *largest = nullptr;
    int complement = ((1 << member_count) - 1) & ~set;
    for (int extra = complement; extra; extra = (extra - 1) & complement) {
        tutti_bin *bin = &bins[set | extra][member];
        if (bin->count > (largest ? largest->count : 0)) largest = bin;
    }
    return largest;
}

/* The packet for `set` is as long as its longest bin. A row from a superset's bin is valid for `set` too, so it can
 * replace the padding of a shorter bin at no cost. */
static void replace_padding(tutti_team_bins bins, int *next, int member_count, int set)
{
    int max_count = 0;
    for (int member = 0; member < member_count; member++) max_count = MAX(max_count, bins[set][member].count);

    for (int member = 0; member < member_count; member++) {
        if (!has_member(set, member)) continue;

        tutti_bin *bin = &bins[set][member];
        while (bin->count < max_count) {
            tutti_bin *source = find_largest_superset_bin(bins, member_count, set, member);
            if (!source) break;
            tutti_bin_push(bin, next, tutti_bin_pop(source, next));
        }
    }
}

/* Returns the set of the team's members that cache `row`. */
static int get_owner_set(const tutti_caches *caches, int first_worker, int member_count, int row)
{
    int set = 0;
    for (int member = 0; member < member_count; member++)
        set |= tutti_caches_has_row(caches, first_worker + member, row) << member;
    return set;
}

void tutti_bins_fill(tutti_team_bins bins, int *next, const tutti_caches *caches, int first_worker, int member_count)
{
    TUTTI_ASSERT(member_count <= TUTTI_MAX_TEAM);
    int set_count = 1 << member_count;
    memset(bins, 0, set_count * sizeof *bins);

    for (int member = 0; member < member_count; member++) {
        int begin = tutti_caches_get_batch_start(caches, first_worker + member);
        int end = tutti_caches_get_batch_start(caches, first_worker + member + 1);
        for (int position = begin; position < end; position++) {
            int owners = get_owner_set(caches, first_worker, member_count, caches->order[position]);
            if (!has_member(owners, member)) tutti_bin_push(&bins[owners | (1 << member)][member], next, position);
        }
    }

    for (int size = 2; size < member_count; size++)
        for (int set = 0; set < set_count; set++)
            if (__builtin_popcount(set) == size) replace_padding(bins, next, member_count, set);
}
