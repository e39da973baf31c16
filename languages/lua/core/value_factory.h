// Creation of tables and native functions as values, and access to named fields. Unlike the
// underlying constructors, these functions report allocation events and return failures as
// completions.
#ifndef SL_VALUE_FACTORY_H
#define SL_VALUE_FACTORY_H

#include "core/object.h"

// The following three functions return a new table or native function as a value, or raise the
// out-of-memory error.
sonde_value sl_make_table(sonde_frame *frame, size_t array_size, size_t key_count);
sonde_value sl_make_weak_table(sonde_frame *frame, const char *mode);
sonde_value sl_make_native(sonde_frame *frame, sonde_native_fn *function, uint32_t upvalue_count);

// Like sl_make_native, but tools report the native function as `name`, whatever variable it is
// called through. `name` must have static storage duration.
sonde_value sl_make_builtin(sonde_frame *frame, const char *name, sonde_native_fn *function,
                            uint32_t upvalue_count);

// sl_get_named_field and sl_set_named_field access `table[name]` without metamethods, and may raise
// the out-of-memory error. If `value` is an abrupt completion, sl_set_named_field returns it and
// stores nothing.
sonde_value sl_get_named_field(sonde_frame *frame, const sl_table *table, const char *name);
sonde_value sl_set_named_field(sonde_frame *frame, sl_table *table, const char *name,
                               sonde_value value);

// Returns the table in the registry's field `name`. If the field is not a table, it is set to a new
// table. May raise the out-of-memory error.
sonde_value sl_ensure_registry_table(sonde_frame *frame, const char *name);

#endif
