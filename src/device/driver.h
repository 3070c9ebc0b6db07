/* Loading the GPU driver and classifying addresses. tutti never initialises the driver and never creates a context.
 * The headers of this directory name no vendor, except cuda.h and context.h, which are internal. */
#pragma once

#include "util/base.h"

typedef enum {
    TUTTI_DRIVER_ABSENT,
    TUTTI_DRIVER_TOO_OLD, /* it lacks a function that tutti needs */
    TUTTI_DRIVER_LOADED,
} tutti_driver_status;

/* Called once, before any other function of this directory. The others need the result TUTTI_DRIVER_LOADED. */
tutti_driver_status tutti_driver_load(void);

/* Whether the program has initialised the driver. Until then, every address is in host memory. Thread-safe. */
bool tutti_driver_is_initialized(void);

/* Where an address is. */
typedef struct {
    bool on_device; /* only the driver may access it: device, managed or pooled memory, but not pinned host memory */
    void *context;  /* the driver's handle of a context that can access it, or nullptr if none is active */
} tutti_location;

/* Queries the driver in every call, because addresses are reused. Thread-safe. */
tutti_location tutti_driver_locate(const void *address);

/* The first driver call that failed in a sequence of them. Zero-initialised means none. */
typedef struct {
    const char *function;
    int code;
} tutti_fault;

/* The driver's description of `fault->code`. */
const char *tutti_fault_get_message(const tutti_fault *fault);
