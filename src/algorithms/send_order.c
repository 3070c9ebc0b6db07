/* Finds the best order of sends within a given tree. */
#include "algorithms/heterogeneous.h"

#include <stdlib.h>

typedef struct {
    double seconds;                /* from the start of the send to this host until its whole subtree has the message */
    int first_child, next_sibling; /* 1 + the host; 0 for none */
} branch;

void tutti_tree_sort_children(tutti_tree_builder *tree)
{
    branch *branches = tutti_tree_allocate(tree, tree->layout->host_count, sizeof *branches);
    if (!branches) return;

    /* From the leaves up, insert each host into its parent's list, which is sorted by descending time. */
    for (int i = tree->count - 1; i > 0; i--) {
        int host = tree->order[i];
        int parent = tree->parent[host];
        branch *subtree = &branches[host];
        double send_seconds = tutti_tree_get_send_seconds(tree, host);
        int earlier_sends = 0;
        for (int child = subtree->first_child; child; child = branches[child - 1].next_sibling) {
            subtree->seconds = MAX(subtree->seconds, earlier_sends * send_seconds + branches[child - 1].seconds);
            earlier_sends++;
        }
        subtree->seconds += tutti_tree_get_hop_seconds(tree, parent, host);

        int *link = &branches[parent].first_child;
        while (*link && branches[*link - 1].seconds > subtree->seconds) link = &branches[*link - 1].next_sibling;
        subtree->next_sibling = *link;
        *link = host + 1;
    }

    /* Rewrite the order breadth first. */
    int count = 1;
    for (int i = 0; i < count; i++)
        for (int child = branches[tree->order[i]].first_child; child; child = branches[child - 1].next_sibling)
            tree->order[count++] = child - 1;
    free(branches);
}
