/* Turning return addresses into functions, files and lines. This runs addr2line, so it is for use outside the ranks. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct {
    const char *module; /* the path of an executable or a shared library, or null if unknown */
    uint64_t address;   /* the return address minus the module's load bias, which is link_map's l_addr */

    /* The results, which are empty or zero where the module lacks the information. Control characters become '?'. */
    char function[128];
    char file[256];
    int line;
} tutti_call_site;

/* Fills in the results of `count` sites. Never fails: without addr2line, or after a timeout, they stay empty. */
void tutti_symbols_resolve(tutti_call_site *sites, size_t count);

/* Writes "solve at grid.c:12", or else "solve in app", or else "app+0x1234". */
void tutti_call_site_format(const tutti_call_site *site, char *text, size_t text_bytes);

/* Finds the `module` and `address` of a call site in the running process `pid`. Returns false on failure. */
bool tutti_symbols_locate(pid_t pid, uint64_t return_address, char *module, size_t module_bytes, uint64_t *address);
