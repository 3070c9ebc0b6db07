/* Properties of the element types. Codes have real weights, so they treat a complex number as two real parts. */
#pragma once

#include <float.h>
#include <math.h>
#include <tutti/matrix.h>

static inline bool tutti_element_is_known(tutti_element element)
{
    return (unsigned)element <= TUTTI_FLOAT_COMPLEX;
}

static inline bool tutti_element_is_exact(tutti_element element)
{
    return element == TUTTI_INTEGER || element == TUTTI_GF65536;
}

static inline bool tutti_element_is_single(tutti_element element)
{
    return element == TUTTI_FLOAT || element == TUTTI_FLOAT_COMPLEX;
}

/* Returns 2 for a complex number, otherwise 1. */
static inline size_t tutti_element_get_part_count(tutti_element element)
{
    return element == TUTTI_COMPLEX || element == TUTTI_FLOAT_COMPLEX ? 2 : 1;
}

static inline size_t tutti_element_get_bytes(tutti_element element)
{
    if (element == TUTTI_GF65536) return 2;
    return tutti_element_get_part_count(element) * (tutti_element_is_single(element) ? 4 : 8);
}

/* The functions below are for floating-point elements. */

static inline double tutti_element_get_epsilon(tutti_element element)
{
    return tutti_element_is_single(element) ? FLT_EPSILON : DBL_EPSILON;
}

static inline double tutti_element_get_min_normal(tutti_element element)
{
    return tutti_element_is_single(element) ? FLT_MIN : DBL_MIN;
}

/* `index` counts parts, not elements. */
static inline double tutti_part_get(tutti_element element, const void *array, size_t index)
{
    return tutti_element_is_single(element) ? ((const float *)array)[index] : ((const double *)array)[index];
}

static inline void tutti_part_set(tutti_element element, void *array, size_t index, double value)
{
    if (tutti_element_is_single(element))
        ((float *)array)[index] = (float)value;
    else
        ((double *)array)[index] = value;
}

static inline double tutti_element_get_magnitude(tutti_element element, const void *address)
{
    double real = tutti_part_get(element, address, 0);
    if (tutti_element_get_part_count(element) == 1) return fabs(real);
    return hypot(real, tutti_part_get(element, address, 1));
}
