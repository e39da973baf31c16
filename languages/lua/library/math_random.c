// math.random and math.randomseed. The generator is xoshiro256**, by David Blackman and Sebastiano
// Vigna. A given seed produces the same sequence as in stock Lua.
#include "library/math_random.h"
#include <time.h>

typedef struct generator {
  uint64_t words[4];
} generator;

static uint64_t rotate_left(uint64_t bits, unsigned distance) {
  return bits << distance | bits >> (64 - distance);
}

static uint64_t generate_bits(generator *self) {
  uint64_t *s = self->words;
  uint64_t result = rotate_left(s[1] * 5, 7) * 9, shifted = s[1] << 17;
  s[2] ^= s[0];
  s[3] ^= s[1];
  s[1] ^= s[2];
  s[0] ^= s[3];
  s[2] ^= shifted;
  s[3] = rotate_left(s[3], 45);
  return result;
}

static void seed_generator(generator *self, uint64_t first, uint64_t second) {
  constexpr int WARM_UP_ROUNDS = 16;             // diffuses the seed through all state words
  *self = (generator){{first, 0xFF, second, 0}}; // an all-zero state would be a fixed point
  for (int i = 0; i < WARM_UP_ROUNDS; i++) generate_bits(self);
}

// Returns a float in [0, 1).
static double generate_float(generator *self) {
  return (double)(int64_t)(generate_bits(self) >> 11) * 0x1p-53;
}

// Returns an integer in [`low`, `high`]. Requires `low` <= `high`. Rejection sampling avoids modulo
// bias.
static int64_t generate_integer_in_range(generator *self, int64_t low, int64_t high) {
  uint64_t extent = (uint64_t)high - (uint64_t)low, offset;
  uint64_t mask = extent ? UINT64_MAX >> __builtin_clzll(extent) : 0;
  do {
    offset = generate_bits(self) & mask;
  } while (offset > extent);
  return (int64_t)((uint64_t)low + offset);
}

// Returns the generator stored in the userdata that is upvalue 0 of math.random and
// math.randomseed.
static generator *get_generator(const sonde_frame *frame) {
  return sl_userdata_get_bytes(sonde_as_pointer(sl_get_field(sl_get_upvalue(frame, 0))));
}

static sonde_value builtin_math_random(sonde_frame *frame) {
  generator *self = get_generator(frame);
  uint32_t count = frame->argument_count;
  if (count == 0) return sonde_float(generate_float(self));
  if (count > 2) return sl_raise_error(frame, "wrong number of arguments");
  int64_t low = count == 2 ? SL_CHECK_INTEGER(frame, 1) : 1, high = SL_CHECK_INTEGER(frame, count);
  if (count == 1 && high == 0) return sonde_integer((int64_t)generate_bits(self));
  if (low > high) return sl_raise_argument_error(frame, 1, "interval is empty");
  return sonde_integer(generate_integer_in_range(self, low, high));
}

// Seeds `self` with `first` and `second`. Returns both as Lua results, so that the program can
// reproduce the sequence.
static sonde_value set_seed(sonde_frame *frame, generator *self, int64_t first, int64_t second) {
  seed_generator(self, (uint64_t)first, (uint64_t)second);
  return SL_RETURN_VALUES(frame, sonde_integer(first), sonde_integer(second));
}

static sonde_value set_seed_from_clock(sonde_frame *frame, generator *self) {
  struct timespec now = {};
  clock_gettime(CLOCK_REALTIME, &now);
  return set_seed(frame, self, now.tv_sec, now.tv_nsec ^ (intptr_t)self);
}

static sonde_value builtin_math_randomseed(sonde_frame *frame) {
  if (frame->argument_count == 0) return set_seed_from_clock(frame, get_generator(frame));
  int64_t first = SL_CHECK_INTEGER(frame, 1), second = SL_GET_INTEGER_OR(frame, 2, 0);
  return set_seed(frame, get_generator(frame), first, second);
}

static const sl_function_entry functions[] = {
    SL_BUILTIN("math.random", builtin_math_random, nullptr),
    SL_BUILTIN("math.randomseed", builtin_math_randomseed, nullptr),
    {},
};

sonde_value sl_add_random_functions(sonde_frame *frame, sl_table *library) {
  sl_userdata *userdata = sl_userdata_new(sl_get_state(frame), sizeof(generator), 0);
  if (!userdata) return sl_raise_memory_error(frame);
  (void)set_seed_from_clock(frame, sl_userdata_get_bytes(userdata)); // cannot fail
  return sl_add_functions(frame, library, functions, sonde_pointer(SL_USERDATA, userdata));
}
