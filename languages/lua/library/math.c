// The math library, including the functions deprecated in Lua 5.3 that stock builds still provide.
#include "library/math_random.h"
#include "nodes/library_intrinsics.h"

// Returns argument `argument_number` unchanged if it is a number. Converts a numeric string to a
// float, even if the string is an integer numeral.
static sonde_value check_number_operand(sonde_frame *frame, uint32_t argument_number) {
  sonde_value value = sl_get_argument(frame, argument_number);
  return sl_is_number(value) ? value : sonde_float(SL_CHECK_FLOAT(frame, argument_number));
}

// Calls `fast_path` with argument 1, coerced to a number, as its only operand.
static sonde_value apply_fast_path(sonde_frame *frame, sl_fast_path_fn *fast_path) {
  sonde_slot operand;
  sonde_store(&operand, SL_TRY(check_number_operand(frame, 1)));
  return fast_path(sl_get_state(frame), &operand, 1);
}

// Integers and rounding

static sonde_value narrow_float_to_integer(double real) {
  int64_t integer;
  return sl_float_to_integer(real, &integer) ? sonde_integer(integer) : sonde_float(real);
}

// Rounds argument 1 with `fast_path`. If `fast_path` returns the fallback sentinel, the operand is
// a float outside the integer range or NaN, and is returned unchanged.
static sonde_value round_operand(sonde_frame *frame, sl_fast_path_fn *fast_path) {
  sonde_value rounded = apply_fast_path(frame, fast_path);
  return rounded.type == sl_make_fallback_sentinel().type ? check_number_operand(frame, 1)
                                                          : rounded;
}

static sonde_value builtin_math_floor(sonde_frame *frame) {
  return round_operand(frame, sl_try_fast_floor);
}

static sonde_value builtin_math_ceil(sonde_frame *frame) {
  return round_operand(frame, sl_try_fast_ceil);
}

static sonde_value builtin_math_abs(sonde_frame *frame) {
  return apply_fast_path(frame, sl_try_fast_abs);
}

static sonde_value builtin_math_fmod(sonde_frame *frame) {
  sonde_value right = SL_TRY(check_number_operand(frame, 2)),
              left = SL_TRY(check_number_operand(frame, 1));
  sonde_value remainder_value = sl_compute_truncated_remainder(left, right);
  return remainder_value.type == sl_make_fallback_sentinel().type
             ? sl_raise_argument_error(frame, 2, "zero")
             : remainder_value;
}

static sonde_value builtin_math_modf(sonde_frame *frame) {
  sonde_value number = SL_TRY(check_number_operand(frame, 1));
  if (number.type == SONDE_INTEGER) return SL_RETURN_VALUES(frame, number, sonde_float(0));
  double real = sonde_as_float(number), integral = trunc(real);
  double fraction = real == integral ? 0 : real - integral; // inf - inf would be NaN
  return SL_RETURN_VALUES(frame, narrow_float_to_integer(integral), sonde_float(fraction));
}

static sonde_value builtin_math_tointeger(sonde_frame *frame) {
  int64_t integer;
  sonde_value number =
      SL_TRY(sl_coerce_to_number(frame, SL_TRY(sl_check_argument_present(frame, 1))));
  return sl_to_integer(number, &integer) ? sonde_integer(integer) : sonde_null();
}

static sonde_value builtin_math_type(sonde_frame *frame) {
  sonde_value value = SL_TRY(sl_check_argument_present(frame, 1));
  if (!sl_is_number(value)) return sonde_null();
  return sl_make_c_string(frame, value.type == SONDE_INTEGER ? "integer" : "float");
}

static sonde_value builtin_math_ult(sonde_frame *frame) {
  uint64_t left = (uint64_t)SL_CHECK_INTEGER(frame, 1),
           right = (uint64_t)SL_CHECK_INTEGER(frame, 2);
  return sonde_boolean(left < right);
}

// Returns the first maximum or minimum argument. Accepts any type that supports `<`.
static sonde_value find_extremum(sonde_frame *frame, bool is_max) {
  sonde_value extremum = SL_TRY(sl_check_argument_present(frame, 1));
  for (uint32_t argument_number = 2; argument_number <= frame->argument_count; argument_number++) {
    sonde_value next = sl_get_argument(frame, argument_number);
    sonde_value should_replace =
        sl_compare_values_less(frame, is_max ? extremum : next, is_max ? next : extremum, false);
    if (sl_is_true(SL_TRY(should_replace))) extremum = next;
  }
  return extremum;
}

static sonde_value builtin_math_max(sonde_frame *frame) {
  return find_extremum(frame, true);
}

static sonde_value builtin_math_min(sonde_frame *frame) {
  return find_extremum(frame, false);
}

// Powers and logarithms

static sonde_value builtin_math_sqrt(sonde_frame *frame) {
  return apply_fast_path(frame, sl_try_fast_sqrt);
}

static sonde_value builtin_math_exp(sonde_frame *frame) {
  return apply_fast_path(frame, sl_try_fast_exp);
}

static sonde_value builtin_math_log(sonde_frame *frame) {
  if (sl_is_nil(sl_get_argument(frame, 2))) return apply_fast_path(frame, sl_try_fast_log);
  double x = SL_CHECK_FLOAT(frame, 1), base = SL_CHECK_FLOAT(frame, 2);
  if (base == 2) return sonde_float(log2(x));
  return sonde_float(base == 10 ? log10(x) : log(x) / log(base));
}

static sonde_value builtin_math_log10(sonde_frame *frame) {
  return sonde_float(log10(SL_CHECK_FLOAT(frame, 1)));
}

static sonde_value builtin_math_pow(sonde_frame *frame) {
  double base = SL_CHECK_FLOAT(frame, 1), exponent = SL_CHECK_FLOAT(frame, 2);
  return sonde_float(pow(base, exponent));
}

static sonde_value builtin_math_frexp(sonde_frame *frame) {
  int exponent;
  double mantissa = frexp(SL_CHECK_FLOAT(frame, 1), &exponent);
  return SL_RETURN_VALUES(frame, sonde_float(mantissa), sonde_integer(exponent));
}

static sonde_value builtin_math_ldexp(sonde_frame *frame) {
  double mantissa = SL_CHECK_FLOAT(frame, 1);
  return sonde_float(ldexp(mantissa, (int)SL_CHECK_INTEGER(frame, 2)));
}

// Trigonometry

static sonde_value builtin_math_sin(sonde_frame *frame) {
  return apply_fast_path(frame, sl_try_fast_sin);
}

static sonde_value builtin_math_cos(sonde_frame *frame) {
  return apply_fast_path(frame, sl_try_fast_cos);
}

static sonde_value builtin_math_tan(sonde_frame *frame) {
  return sonde_float(tan(SL_CHECK_FLOAT(frame, 1)));
}

static sonde_value builtin_math_asin(sonde_frame *frame) {
  return sonde_float(asin(SL_CHECK_FLOAT(frame, 1)));
}

static sonde_value builtin_math_acos(sonde_frame *frame) {
  return sonde_float(acos(SL_CHECK_FLOAT(frame, 1)));
}

static sonde_value builtin_math_atan(sonde_frame *frame) {
  double y = SL_CHECK_FLOAT(frame, 1),
         x = sl_is_nil(sl_get_argument(frame, 2)) ? 1 : SL_CHECK_FLOAT(frame, 2);
  return sonde_float(atan2(y, x));
}

static sonde_value builtin_math_sinh(sonde_frame *frame) {
  return sonde_float(sinh(SL_CHECK_FLOAT(frame, 1)));
}

static sonde_value builtin_math_cosh(sonde_frame *frame) {
  return sonde_float(cosh(SL_CHECK_FLOAT(frame, 1)));
}

static sonde_value builtin_math_tanh(sonde_frame *frame) {
  return sonde_float(tanh(SL_CHECK_FLOAT(frame, 1)));
}

static sonde_value builtin_math_deg(sonde_frame *frame) {
  return sonde_float(SL_CHECK_FLOAT(frame, 1) * (180 / M_PI));
}

static sonde_value builtin_math_rad(sonde_frame *frame) {
  return sonde_float(SL_CHECK_FLOAT(frame, 1) * (M_PI / 180));
}

static const sl_function_entry functions[] = {
    SL_BUILTIN("math.abs", builtin_math_abs, sl_try_fast_abs),
    SL_BUILTIN("math.acos", builtin_math_acos, nullptr),
    SL_BUILTIN("math.asin", builtin_math_asin, nullptr),
    SL_BUILTIN("math.atan", builtin_math_atan, nullptr),
    SL_BUILTIN("math.ceil", builtin_math_ceil, sl_try_fast_ceil),
    SL_BUILTIN("math.cos", builtin_math_cos, sl_try_fast_cos),
    SL_BUILTIN("math.deg", builtin_math_deg, nullptr),
    SL_BUILTIN("math.exp", builtin_math_exp, sl_try_fast_exp),
    SL_BUILTIN("math.floor", builtin_math_floor, sl_try_fast_floor),
    SL_BUILTIN("math.fmod", builtin_math_fmod, sl_try_fast_fmod),
    SL_BUILTIN("math.log", builtin_math_log, sl_try_fast_log),
    SL_BUILTIN("math.max", builtin_math_max, sl_try_fast_max),
    SL_BUILTIN("math.min", builtin_math_min, sl_try_fast_min),
    SL_BUILTIN("math.modf", builtin_math_modf, nullptr),
    SL_BUILTIN("math.rad", builtin_math_rad, nullptr),
    SL_BUILTIN("math.sin", builtin_math_sin, sl_try_fast_sin),
    SL_BUILTIN("math.sqrt", builtin_math_sqrt, sl_try_fast_sqrt),
    SL_BUILTIN("math.tan", builtin_math_tan, nullptr),
    SL_BUILTIN("math.tointeger", builtin_math_tointeger, sl_try_fast_tointeger),
    SL_BUILTIN("math.type", builtin_math_type, nullptr),
    SL_BUILTIN("math.ult", builtin_math_ult, sl_try_fast_ult),

    // The remaining functions were deprecated in Lua 5.3.
    SL_BUILTIN("math.atan2", builtin_math_atan, nullptr),
    SL_BUILTIN("math.cosh", builtin_math_cosh, nullptr),
    SL_BUILTIN("math.frexp", builtin_math_frexp, nullptr),
    SL_BUILTIN("math.ldexp", builtin_math_ldexp, nullptr),
    SL_BUILTIN("math.log10", builtin_math_log10, nullptr),
    SL_BUILTIN("math.pow", builtin_math_pow, nullptr),
    SL_BUILTIN("math.sinh", builtin_math_sinh, nullptr),
    SL_BUILTIN("math.tanh", builtin_math_tanh, nullptr),
    {},
};

sonde_value sl_open_math(sonde_frame *frame) {
  sl_table *library = sl_as_table(SL_TRY(sl_make_library(frame, functions, 6)));
  SL_TRY(sl_set_named_field(frame, library, "huge", sonde_float(HUGE_VAL)));
  SL_TRY(sl_set_named_field(frame, library, "maxinteger", sonde_integer(INT64_MAX)));
  SL_TRY(sl_set_named_field(frame, library, "mininteger", sonde_integer(INT64_MIN)));
  SL_TRY(sl_set_named_field(frame, library, "pi", sonde_float(M_PI)));
  return sl_add_random_functions(frame, library);
}
