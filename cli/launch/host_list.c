/* Building and merging host lists. */
#include "launch/host_list.h"

#include <stdlib.h>
#include <string.h>

tutti_status tutti_host_list_add(tutti_host_list *list, const char *name, tutti_host_entry entry, const char *options,
                                 tutti_error *error)
{
    int slot_count = tutti_host_entry_count_slots(entry);
    if (slot_count > TUTTI_MAX_SLOTS - list->slot_count)
        return tutti_fail(error, TUTTI_LIMIT, "more than the limit of %d slots", TUTTI_MAX_SLOTS);

    int host_count = list->names.vertex_count;
    if (!tutti_reserve(&list->host_options, &list->host_capacity, host_count + 1, sizeof *list->host_options) ||
        !tutti_reserve(&list->entries, &list->entry_capacity, list->entry_count + 1, sizeof entry))
        return tutti_fail_memory(error);
    list->host_options[host_count] = nullptr;

    tutti_status status = tutti_cluster_add(&list->names, name, true, &entry.host, error);
    if (status) return status;

    char **host_options = &list->host_options[entry.host];
    if (options && *options && !*host_options) *host_options = tutti_require_memory(strdup(options));
    list->entries[list->entry_count] = entry;
    list->entry_count++;
    list->slot_count += slot_count;
    return TUTTI_OK;
}

/* Hosts are numbered by their first entries, so the merged entry of host i has the index i. */
void tutti_host_list_merge(tutti_host_list *list, bool counts_bare_names)
{
    int host_count = 0;
    for (int i = 0; i < list->entry_count; i++) {
        tutti_host_entry entry = list->entries[i];
        tutti_host_entry *merged = &list->entries[entry.host];
        if (entry.host == host_count) {
            *merged = entry;
            host_count++;
            if (counts_bare_names) merged->slot_count = tutti_host_entry_count_slots(entry);
        } else {
            merged->slot_count = tutti_host_entry_count_slots(*merged) + tutti_host_entry_count_slots(entry);
        }
    }
    list->entry_count = host_count;
}

bool tutti_host_list_has_options(const tutti_host_list *list)
{
    for (int host = 0; host < list->names.vertex_count; host++)
        if (list->host_options[host]) return true;
    return false;
}

int *tutti_host_list_expand(const tutti_host_list *list)
{
    int *host_of_slot = tutti_allocate_integers(list->slot_count);
    int slot = 0;
    for (int i = 0; i < list->entry_count; i++)
        for (int k = tutti_host_entry_count_slots(list->entries[i]); k > 0; k--)
            host_of_slot[slot++] = list->entries[i].host;
    return host_of_slot;
}

void tutti_host_list_free(tutti_host_list *list)
{
    for (int host = 0; host < list->names.vertex_count; host++) free(list->host_options[host]);
    tutti_cluster_free(&list->names);
    free(list->host_options);
    free(list->entries);
    *list = (tutti_host_list){};
}
