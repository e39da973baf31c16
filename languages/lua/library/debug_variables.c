// Lookup of locals and upvalues by index, for the debug library and the C API. The upvalues of
// built-in native functions and the hidden variables of loops are read-only, because the
// implementation relies on their types.
#include "library/debug.h"

static sl_local_reference make_local_reference(const char *name, sonde_slot *slot,
                                               bool is_writable) {
  return (sl_local_reference){name, sl_load_variable(slot), is_writable ? slot : nullptr};
}

sl_local_reference sl_find_frame_local(const sonde_frame *call, int64_t number) {
  const sl_hook_event *event = sl_get_hook_event(call);
  if (event && event->results && number >= event->first && number - event->first < event->count) {
    return (sl_local_reference){.name = call->root ? "(temporary)" : "(C temporary)",
                                .value = sl_get_field(&event->results[number - event->first])};
  }
  if (!call->root) {
    if (number < 1 || number > call->argument_count) return (sl_local_reference){};
    return make_local_reference("(C temporary)", &call->slots[number - 1], false);
  }
  if (number < 0 && call->root->is_variadic) {
    uint32_t count;
    sonde_slot *varargs = (sonde_slot *)sonde_frame_get_varargs(call, &count);
    if (number < -(int64_t)count) return (sl_local_reference){};
    return make_local_reference("(vararg)", &varargs[-number - 1], true);
  }
  if (number < 1 || number > UINT32_MAX) return (sl_local_reference){};
  const sl_variable *variable = sl_frame_get_variable(call, (uint32_t)number - 1);
  if (!variable) return (sl_local_reference){};
  const char *name = variable->name->bytes;
  bool is_stripped = ((const sl_prototype *)call->root->data)->is_stripped;
  return make_local_reference(is_stripped ? "(temporary)" : name, &call->slots[variable->slot],
                              name[0] != '(');
}

bool sl_local_reference_set(sl_local_reference local, sonde_value value) {
  if (!local.slot) return false;
  if (local.slot->type == SL_CELL) {
    sl_set_cell(sonde_as_pointer(sonde_load(local.slot)), value);
  } else {
    sonde_store(local.slot, value);
  }
  return true;
}

const sl_string *sl_get_parameter_name(sonde_value function, int64_t number) {
  if (function.type != SL_CLOSURE) return nullptr;
  const sl_prototype *prototype = sl_get_prototype(sonde_as_pointer(function));
  if (number < 1 || number > prototype->root->parameter_count) return nullptr;
  return prototype->is_stripped ? nullptr : prototype->variables[number - 1].name;
}

static sl_upvalue_reference find_native_upvalue(sl_native *native, uint64_t index) {
  if (index >= native->upvalue_count) return (sl_upvalue_reference){};
  sl_field *field = &native->upvalues[index];
  // An upvalue that holds a coroutine is readable, because programs use it to obtain the coroutine
  // of a coroutine.wrap function.
  bool is_visible = native->c_function || field->type == SL_THREAD;
  return (sl_upvalue_reference){.name = "",
                                .value = is_visible ? sl_get_field(field) : sonde_null(),
                                .identity = field,
                                .field = native->c_function ? field : nullptr};
}

sl_upvalue_reference sl_find_upvalue(sonde_value function, int64_t number) {
  uint64_t index = (uint64_t)number - 1;
  if (function.type == SL_NATIVE) return find_native_upvalue(sonde_as_pointer(function), index);
  if (function.type != SL_CLOSURE) return (sl_upvalue_reference){};
  sl_closure *closure = sonde_as_pointer(function);
  const sl_prototype *prototype = sl_get_prototype(closure);
  if (index >= prototype->capture_count) return (sl_upvalue_reference){};
  return (sl_upvalue_reference){
      .name = prototype->is_stripped ? "(no name)" : prototype->captures[index].name->bytes,
      .value = sl_get_cell(closure->cells[index]),
      .identity = closure->cells[index],
      .cell = &closure->cells[index],
  };
}

bool sl_upvalue_reference_set(sl_upvalue_reference upvalue, sonde_value value) {
  if (upvalue.cell) sl_set_cell(*upvalue.cell, value);
  if (upvalue.field) sl_set_field(upvalue.field, value);
  return upvalue.cell || upvalue.field;
}
