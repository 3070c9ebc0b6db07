/* GF(2^16) arithmetic with tables of logarithms and powers. */
#include "coded/math/galois.h"

#include "util/base.h"

#include <pthread.h>

constexpr unsigned POLYNOMIAL = 0x1002D;

static uint16_t logs[TUTTI_GALOIS_ORDER + 1];
static uint16_t powers[2 * TUTTI_GALOIS_ORDER]; /* two periods, so that a sum of two logarithms needs no reduction */

static void fill_tables(void)
{
    unsigned power = 1;
    for (int exponent = 0; exponent < TUTTI_GALOIS_ORDER; exponent++) {
        powers[exponent] = (uint16_t)power;
        powers[exponent + TUTTI_GALOIS_ORDER] = (uint16_t)power;
        logs[power] = (uint16_t)exponent;

        power <<= 1;
        if (power >> TUTTI_GALOIS_BITS) power ^= POLYNOMIAL;
    }
}

static void ensure_tables(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_tables);
}

static uint16_t multiply_by_tables(uint16_t a, uint16_t b)
{
    return a && b ? powers[logs[a] + logs[b]] : 0;
}

int tutti_galois_log(uint16_t a)
{
    ensure_tables();
    return logs[a];
}

uint16_t tutti_galois_exp(int exponent)
{
    ensure_tables();
    return powers[tutti_modulo(exponent, TUTTI_GALOIS_ORDER)];
}

uint16_t tutti_galois_invert(uint16_t a)
{
    return a ? tutti_galois_exp(-tutti_galois_log(a)) : 0;
}

uint16_t tutti_galois_multiply(uint16_t a, uint16_t b)
{
    ensure_tables();
    return multiply_by_tables(a, b);
}

void tutti_galois_add_scaled(uint16_t *y, uint16_t weight, const uint16_t *x, size_t count)
{
    const uint16_t *weighted_powers = powers + tutti_galois_log(weight);
    if (weight == 1)
        for (size_t i = 0; i < count; i++) y[i] ^= x[i];
    else if (weight)
        for (size_t i = 0; i < count; i++) y[i] ^= x[i] ? weighted_powers[logs[x[i]]] : 0;
}

uint16_t tutti_galois_dot(const uint16_t *row, const uint16_t *column, size_t stride, size_t count)
{
    ensure_tables();
    uint16_t sum = 0;
    for (size_t i = 0; i < count; i++) sum ^= multiply_by_tables(row[i], column[i * stride]);
    return sum;
}
