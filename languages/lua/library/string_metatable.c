// The string metatable, which provides string methods and string-to-number coercion in arithmetic.
#include "library/string_internal.h"

static sonde_value perform_string_arithmetic(sonde_frame *frame, sl_name operation) {
  sl_state *state = sl_get_state(frame);
  sonde_value left = sl_get_argument(frame, 1), right = sl_get_argument(frame, 2);
  sonde_value a = SL_TRY(sl_coerce_to_number(frame, left));
  sonde_value b = frame->argument_count > 1 ? SL_TRY(sl_coerce_to_number(frame, right)) : a;
  if (!sl_is_nil(a) && !sl_is_nil(b)) return sl_perform_arithmetic(frame, operation, a, b);

  // If the left operand is a string, the right operand's metamethod must still be tried.
  sonde_value metamethod =
      sl_is_string(right) ? sonde_null() : sl_get_metamethod(state, right, operation);
  if (!sl_is_nil(metamethod))
    return sl_get_first_result(state, SL_CALL_FUNCTION(frame, metamethod, left, right));

  const char *operation_name = state->names[operation]->bytes + sizeof "__" - 1;
  return sl_raise_error(frame, "attempt to %s a '%s' with a '%s'", operation_name,
                        sl_get_type_name(left), sl_get_type_name(right));
}

static sonde_value builtin_string_add(sonde_frame *frame) {
  return perform_string_arithmetic(frame, SL_NAME_ADD);
}

static sonde_value builtin_string_subtract(sonde_frame *frame) {
  return perform_string_arithmetic(frame, SL_NAME_SUB);
}

static sonde_value builtin_string_multiply(sonde_frame *frame) {
  return perform_string_arithmetic(frame, SL_NAME_MUL);
}

static sonde_value builtin_string_modulo(sonde_frame *frame) {
  return perform_string_arithmetic(frame, SL_NAME_MOD);
}

static sonde_value builtin_string_power(sonde_frame *frame) {
  return perform_string_arithmetic(frame, SL_NAME_POW);
}

static sonde_value builtin_string_divide(sonde_frame *frame) {
  return perform_string_arithmetic(frame, SL_NAME_DIV);
}

static sonde_value builtin_string_floor_divide(sonde_frame *frame) {
  return perform_string_arithmetic(frame, SL_NAME_IDIV);
}

static sonde_value builtin_string_negate(sonde_frame *frame) {
  return perform_string_arithmetic(frame, SL_NAME_UNM);
}

static const sl_function_entry metamethods[] = {
    SL_BUILTIN("string:__add", builtin_string_add, nullptr),
    SL_BUILTIN("string:__sub", builtin_string_subtract, nullptr),
    SL_BUILTIN("string:__mul", builtin_string_multiply, nullptr),
    SL_BUILTIN("string:__mod", builtin_string_modulo, nullptr),
    SL_BUILTIN("string:__pow", builtin_string_power, nullptr),
    SL_BUILTIN("string:__div", builtin_string_divide, nullptr),
    SL_BUILTIN("string:__idiv", builtin_string_floor_divide, nullptr),
    SL_BUILTIN("string:__unm", builtin_string_negate, nullptr),
    {},
};

sonde_value sl_open_string_metatable(sonde_frame *frame, sonde_value library) {
  sl_state *state = sl_get_state(frame);
  sl_table *metatable = sl_as_table(SL_TRY(sl_make_library(frame, metamethods, 1)));
  SL_TRY(sl_set_named_field(frame, metatable, "__index", library));
  sonde_value any_string = sl_string_to_value(state->names[SL_NAME_STRING]);
  return sl_set_metatable(state, any_string, metatable) ? sonde_null()
                                                        : sl_raise_memory_error(frame);
}
