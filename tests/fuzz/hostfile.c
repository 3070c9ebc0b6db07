/* Fuzzes the host file reader. Merging the entries of an accepted file must keep the hosts and their slots. */
#include "launch/host_list.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    TUTTI_AUTO_FREE char *text = tutti_require_memory(strndup((const char *)data, bytes));
    tutti_host_list list = {};
    if (!tutti_hostfile_parse(&list, text, "hosts", nullptr)) {
        tutti_host_list_merge(&list, true);

        int slot_count = 0;
        for (int i = 0; i < list.entry_count; i++) slot_count += tutti_host_entry_count_slots(list.entries[i]);
        if (list.entry_count != list.names.vertex_count || slot_count != list.slot_count) abort();
    }
    tutti_host_list_free(&list);
    return 0;
}
