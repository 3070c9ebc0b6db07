/* A growing list of command-line arguments. Running out of memory ends the command. */
#pragma once

#include "util/base.h"

#include <stdio.h>

/* A zeroed list is an empty one. */
typedef struct {
    char **items; /* ends with a null pointer, as exec requires */
    size_t count, capacity;
} tutti_argument_list;

[[gnu::format(printf, 2, 3)]] void tutti_argument_list_add(tutti_argument_list *list, const char *format, ...);

/* Adds copies of `arguments` up to a null pointer. `arguments` itself may be null. */
void tutti_argument_list_append(tutti_argument_list *list, char *const *arguments);

/* Adds the non-empty parts of `text` between any of `separators`. */
void tutti_argument_list_split(tutti_argument_list *list, const char *text, const char *separators);

void tutti_argument_list_free(tutti_argument_list *list);

/* Returns `memory`, or ends the command if it is null. */
[[gnu::returns_nonnull]] void *tutti_require_memory(void *memory);

/* Returns `count` zeros, for free(). */
[[gnu::returns_nonnull]] int *tutti_allocate_integers(size_t count);

/* Appends an uninitialised item to a growing array and returns it. `array` is the address of the array's pointer. */
[[gnu::returns_nonnull]] void *tutti_array_append(void *array, size_t *count, size_t *capacity, size_t item_bytes);

/* Frees the pointer at `address`. */
void tutti_free_indirect(void *address);

/* These release a local variable at the end of its scope. */
#define TUTTI_AUTO_FREE [[gnu::cleanup(tutti_free_indirect)]]
#define TUTTI_AUTO_ARGUMENTS [[gnu::cleanup(tutti_argument_list_free)]] tutti_argument_list
