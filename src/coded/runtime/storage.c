/* Manages a worker's slots, and assembles their blocks from pieces. */
#include "coded/runtime/storage.h"

#include <stdlib.h>
#include <string.h>

tutti_slot *tutti_storage_find_slot(const tutti_storage *storage, long slot)
{
    tutti_slot *candidate = storage->first;
    while (candidate && candidate->shape.slot != slot) candidate = candidate->next;
    return candidate;
}

static int compare_block_numbers(const void *a, const void *b)
{
    long first = ((const tutti_block *)a)->number;
    long second = ((const tutti_block *)b)->number;
    return (first > second) - (first < second);
}

tutti_block *tutti_slot_find_block(const tutti_slot *slot, long block)
{
    if (!slot || !slot->block_count) return nullptr;
    return bsearch(&(tutti_block){.number = block}, slot->blocks, slot->block_count, sizeof *slot->blocks,
                   compare_block_numbers);
}

static void remove_block(tutti_slot *slot, tutti_block *block)
{
    char *allocation = block->allocation;
    slot->block_count--;
    memmove(block, block + 1, (slot->blocks + slot->block_count - block) * sizeof *block);

    for (size_t i = 0; i < slot->block_count; i++)
        if (slot->blocks[i].allocation == allocation) return;
    free(allocation);
}

void tutti_storage_drop_block(tutti_storage *storage, long slot, long block)
{
    tutti_slot *found_slot = tutti_storage_find_slot(storage, slot);
    tutti_block *found = tutti_slot_find_block(found_slot, block);
    if (found) remove_block(found_slot, found);
}

void tutti_storage_release_slot(tutti_storage *storage, long slot)
{
    tutti_slot **link = &storage->first;
    while (*link && (*link)->shape.slot != slot) link = &(*link)->next;
    tutti_slot *found = *link;
    if (!found) return;

    *link = found->next;
    while (found->block_count) remove_block(found, &found->blocks[found->block_count - 1]);
    free(found->blocks);
    free(found);
}

bool tutti_storage_add_blocks(tutti_storage *storage, const tutti_worker_command *command, const long *numbers)
{
    /* An operand of an earlier matrix product may be left, if the STOP after it was dropped from the queue. */
    if (command->slot < TUTTI_SLOT_FIRST_PERSISTENT) tutti_storage_release_slot(storage, command->slot);

    tutti_slot *slot = tutti_storage_find_slot(storage, command->slot);
    if (!slot) {
        slot = tutti_allocate(1, sizeof *slot);
        if (!slot) return false;
        *slot = (tutti_slot){.next = storage->first, .shape = *command};
        storage->first = slot;
    }

    for (size_t i = 0; i < command->block_count; i++) tutti_storage_drop_block(storage, command->slot, numbers[i]);
    if (!tutti_reserve(&slot->blocks, &slot->block_capacity, slot->block_count + command->block_count,
                       sizeof *slot->blocks))
        return false;

    char *allocation = tutti_allocate_large(command->block_count * command->block_bytes);
    if (!allocation) return false;
    for (size_t i = 0; i < command->block_count; i++)
        slot->blocks[slot->block_count + i] = (tutti_block){.number = numbers[i],
                                                            .row_count = command->row_count,
                                                            .data = allocation + i * command->block_bytes,
                                                            .allocation = allocation};

    slot->block_count += command->block_count;
    qsort(slot->blocks, slot->block_count, sizeof *slot->blocks, compare_block_numbers);
    return true;
}

bool tutti_storage_store_pieces(tutti_storage *storage, const tutti_worker_command *command)
{
    const long *numbers = (const long *)(command + 1);
    const char *pieces = (const char *)(numbers + command->block_count);
    if (!command->offset && !tutti_storage_add_blocks(storage, command, numbers)) return false;

    const tutti_slot *slot = tutti_storage_find_slot(storage, command->slot);
    for (size_t i = 0; i < command->block_count; i++) {
        tutti_block *block = tutti_slot_find_block(slot, numbers[i]);
        memcpy(block->data + command->offset, pieces + i * command->piece_bytes, command->piece_bytes);
        block->is_complete = command->offset + command->piece_bytes == command->block_bytes;
    }
    return true;
}
