/* Building argument lists. */
#include "launch/argument_list.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

void *tutti_require_memory(void *memory)
{
    if (memory) return memory;
    fputs("tutti: out of memory\n", stderr);
    exit(EXIT_FAILURE);
}

int *tutti_allocate_integers(size_t count)
{
    return tutti_require_memory(tutti_allocate(count, sizeof(int)));
}

void *tutti_array_append(void *array, size_t *count, size_t *capacity, size_t item_bytes)
{
    char *items = nullptr;
    if (tutti_reserve(array, capacity, *count + 1, item_bytes)) memcpy(&items, array, sizeof items);

    char *item = (char *)tutti_require_memory(items) + *count * item_bytes;
    (*count)++;
    return item;
}

void tutti_free_indirect(void *address)
{
    void *memory;
    memcpy(&memory, address, sizeof memory);
    free(memory);
}

void tutti_argument_list_add(tutti_argument_list *list, const char *format, ...)
{
    char *argument;
    va_list values;
    va_start(values, format);
    int length = vasprintf(&argument, format, values);
    va_end(values);

    bool has_capacity = tutti_reserve(&list->items, &list->capacity, list->count + 2, sizeof argument);
    tutti_require_memory(length >= 0 && has_capacity ? argument : nullptr);
    list->items[list->count] = argument;
    list->count++;
    list->items[list->count] = nullptr;
}

void tutti_argument_list_append(tutti_argument_list *list, char *const *arguments)
{
    for (; arguments && *arguments; arguments++) tutti_argument_list_add(list, "%s", *arguments);
}

void tutti_argument_list_split(tutti_argument_list *list, const char *text, const char *separators)
{
    for (text += strspn(text, separators); *text; text += strspn(text, separators)) {
        int length = (int)strcspn(text, separators);
        tutti_argument_list_add(list, "%.*s", length, text);
        text += length;
    }
}

void tutti_argument_list_free(tutti_argument_list *list)
{
    for (size_t i = 0; i < list->count; i++) free(list->items[i]);
    free(list->items);
    *list = (tutti_argument_list){};
}
