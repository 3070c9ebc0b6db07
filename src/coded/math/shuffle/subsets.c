/* Counts, enumerates and indexes subsets. */
#include "coded/math/shuffle/subsets.h"

int tutti_binomial(int n, int k)
{
    if (k < 0 || k > n) return 0;

    int64_t count = 1;
    for (int i = 0; i < MIN(k, n - k) && count < INT_MAX; i++) count = count * (n - i) / (i + 1);
    return (int)MIN(count, INT_MAX);
}

void tutti_subset_init(int *members, int size)
{
    for (int i = 0; i < size; i++) members[i] = i;
}

/* Increments the first member that can be incremented, and resets the members before it. */
bool tutti_subset_advance(int *members, int size, int n)
{
    for (int i = 0; i < size; i++) {
        int limit = i + 1 < size ? members[i + 1] : n;
        if (members[i] + 1 < limit) {
            members[i]++;
            tutti_subset_init(members, i);
            return true;
        }
    }
    return false;
}

int tutti_subset_get_index(const int *members, int size, int skipped_index)
{
    int index = 0, included_count = 0;
    for (int i = 0; i < size; i++) {
        if (i == skipped_index) continue;
        included_count++;
        index += tutti_binomial(members[i], included_count);
    }
    return index;
}

int tutti_subset_find(const int *members, int size, int member)
{
    for (int i = 0; i < size; i++)
        if (members[i] == member) return i;
    return -1;
}
