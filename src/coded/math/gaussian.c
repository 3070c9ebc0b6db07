/* Draws normally distributed numbers with the Box-Muller transform. */
#include "coded/math/gaussian.h"

#include <math.h>

double tutti_random_gaussian(tutti_random *random)
{
    double radius = sqrt(-2 * log(1 - tutti_random_unit(random)));
    return radius * cos(2 * M_PI * tutti_random_unit(random));
}
