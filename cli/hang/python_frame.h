/* Reading the current line of a Python thread from another process, which keeps running. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct {
    pid_t pid;
    uint64_t version;      /* Py_Version */
    uint64_t code_type;    /* the address of PyCode_Type */
    uint64_t thread_state; /* the address of the thread's PyThreadState */
} tutti_python_thread;

/* Writes "solve at grid.py:12". Leaves `text` unchanged if the interpreter is not a known version of CPython, if the
 * thread runs no Python code, or if the system does not allow reading its memory. */
void tutti_python_frame_describe(const tutti_python_thread *thread, char *text, size_t text_bytes);
