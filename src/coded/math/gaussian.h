/* Normally distributed numbers from the seeded generator. */
#pragma once

#include "util/random.h"

/* Draws a number with mean 0 and variance 1. */
double tutti_random_gaussian(tutti_random *random);
