// The math library's pseudorandom number generator.
#ifndef SL_MATH_RANDOM_H
#define SL_MATH_RANDOM_H

#include "library/library.h"

// Adds `random` and `randomseed` to `library`. Returns `library`, or the memory error.
sonde_value sl_add_random_functions(sonde_frame *frame, sl_table *library);

#endif
