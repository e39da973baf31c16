// Calls from guest code to C, and callbacks from C to guest code.
#include "runtime/c_abi.h"
#include "runtime/c_values.h"
#include "runtime/context.h"
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct sonde_callback {
  ffi_closure *closure;
  void *address;
  const sonde_c_type *signature;
  const sonde_context *context;
  sonde_value function;
  sonde_callback *next; // links the temporary callbacks of one call
};

typedef struct c_call {
  sonde_frame *frame;
  sonde_c_function *function;
  ffi_cif *cif;    // nullptr for a direct call
  void *arguments; // argument addresses, or register values for a direct call
  void *result;
  sonde_callback *callbacks;
  sonde_value failure; // null, or the abrupt completion of a callback
  int error_number;
} c_call;

// The call whose C function this thread is executing, or nullptr while guest code runs. A callback
// uses it to find the calling frame.
static thread_local c_call *running_call;

static const sonde_context *get_context(const sonde_frame *frame) {
  return sonde__as_thread(frame->thread)->context;
}

// Calls `self->function` with the C `arguments` converted to guest values, and stores its converted
// return value in `result`. Returns null or an abrupt completion.
static sonde_value call_guest_function(const sonde_callback *self, sonde_frame *frame,
                                       void **arguments, void *result) {
  const sonde__c_members *members = self->signature->members;
  sonde_value values[SONDE_MAX_C_MEMBERS];
  for (uint32_t i = 0; i < members->count; i++) {
    values[i] = sonde_c_read(frame, members->types[i], arguments[i]);
    if (sonde_is_abrupt(values[i])) return values[i];
  }
  sonde_value value =
      sonde__get_marshaller(frame)->call(frame, self->function, values, members->count);
  if (sonde_is_abrupt(value)) return value;

  // libffi requires an integer result to be extended to a full register.
  const sonde_c_type *type = members->result;
  sonde_value outcome =
      sonde__c_convert_value(&(sonde__c_writer){.frame = frame}, type, value, result);
  if (type->kind == SONDE__C_SIGNED)
    *(ffi_sarg *)result = sonde__c_sign_extend(type, *(ffi_arg *)result);
  return outcome;
}

static void dispatch_callback(ffi_cif *cif, void *result, void **arguments, void *data) {
  const sonde_callback *self = data;
  const sonde_c_type *type = self->signature->members->result;
  if (type->kind != SONDE__C_VOID) {
    memset(result, 0, type->kind == SONDE__C_STRUCT ? cif->rtype->size : sizeof(ffi_arg));
  }
  c_call *call = running_call;
  if (!call || sonde_is_abrupt(call->failure) || get_context(call->frame) != self->context) return;

  int error_number = errno;
  running_call = nullptr;
  call->failure = call_guest_function(self, call->frame, arguments, result);
  running_call = call;
  errno = error_number;
}

sonde_status sonde_callback_new(const sonde_frame *frame, const sonde_c_type *signature,
                                sonde_value function, sonde_callback **out, sonde_error *error) {
  if (signature->members->is_variadic) {
    return sonde_error_set(error, SONDE_BAD_ARGUMENT,
                           "a callback cannot be variadic: remove '...' from its signature");
  }
  sonde_callback *self = malloc(sizeof *self);
  if (self) {
    *self = (sonde_callback){
        .signature = signature, .context = get_context(frame), .function = function};
    self->closure = ffi_closure_alloc(sizeof *self->closure, &self->address);
  }
  if (!self || !self->closure ||
      ffi_prep_closure_loc(self->closure, &signature->members->cif, dispatch_callback, self,
                           self->address) != FFI_OK) {
    sonde_callback_delete(self);
    return sonde_error_set(error, SONDE_NO_MEMORY, "out of memory allocating a callback");
  }
  *out = self;
  return SONDE_OK;
}

void *sonde_callback_address(const sonde_callback *self) {
  return self->address;
}

void sonde_callback_delete(sonde_callback *self) {
  if (self && self->closure) ffi_closure_free(self->closure);
  free(self);
}

void sonde__callbacks_add(sonde_callback **list, sonde_callback *callback) {
  callback->next = *list;
  *list = callback;
}

static void delete_callbacks(sonde_callback *list) {
  for (sonde_callback *next; list; list = next) {
    next = list->next;
    sonde_callback_delete(list);
  }
}

typedef uint64_t direct_function(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t);

static void call_c_function(void *data) {
  c_call *call = data, *outer = running_call;
  running_call = call;
  if (call->cif) {
    ffi_call(call->cif, call->function, call->result, call->arguments);
  } else {
    const uint64_t *registers = call->arguments;
    uint64_t result = ((direct_function *)call->function)(registers[0], registers[1], registers[2],
                                                          registers[3], registers[4], registers[5]);
    memcpy(call->result, &result, sizeof result);
  }
  call->error_number = errno;
  running_call = outer;
}

// Returns the C type in which to pass `value` as a variadic argument.
static const sonde_c_type *infer_vararg_type(sonde_value value) {
  const char *name = "pointer";
  if (value.type == SONDE_INTEGER) name = "long";
  if (value.type == SONDE_FLOAT) name = "double";
  return sonde__c_type_find(name, strlen(name));
}

static sonde_value check_argument_count(sonde_frame *frame, const sonde__c_members *members,
                                        uint32_t first) {
  uint32_t count = frame->argument_count + 1 - first;
  uint32_t max_count = members->is_variadic ? SONDE_MAX_C_MEMBERS : members->count;
  if (count < members->count) {
    return sonde__c_raise_error(&(sonde__c_writer){.frame = frame, .argument = first + count},
                                "%s expected, got no value", members->types[count]->name);
  }
  if (count <= max_count) return sonde_null();
  return sonde__c_raise_error(&(sonde__c_writer){.frame = frame, .argument = first + max_count},
                              "too many arguments: expected at most %" PRIu32 ", got %" PRIu32,
                              max_count, count);
}

// Converts the frame's argument with 1-based index `argument_number` to `type`, and stores it in
// `out`. Returns null or an error.
static sonde_value convert_argument(c_call *call, const sonde_c_type *type,
                                    uint32_t argument_number, void *out) {
  sonde__c_writer writer = {call->frame, argument_number, &call->callbacks};
  return sonde__c_convert_value(&writer, type, sonde_load(&call->frame->slots[argument_number - 1]),
                                out);
}

static sonde_value call_and_convert_result(c_call *call, const sonde_c_type *result_type,
                                           void *arguments) {
  sonde_frame *frame = call->frame;
  sonde__c_value result;
  call->arguments = arguments;
  call->result = result.bytes;
  bool has_run = sonde_run_on_native_stack(frame, call_c_function, call);
  call->arguments = call->result = nullptr;
  if (!has_run) return sonde_overflow(frame, sonde_frame_top(frame));
  if (sonde_is_abrupt(call->failure)) return call->failure;
  return sonde_c_read(frame, result_type, result.bytes);
}

static sonde_value call_function_with_registers(c_call *call, const sonde__c_members *members,
                                                uint32_t first) {
  uint64_t registers[SONDE__C_REGISTERS] = {};
  for (uint32_t i = 0; i < members->count; i++) {
    const sonde_c_type *type = members->types[i];
    sonde_value outcome = convert_argument(call, type, first + i, &registers[i]);
    if (sonde_is_abrupt(outcome)) return outcome;
    if (type->kind == SONDE__C_SIGNED)
      registers[i] = (uint64_t)sonde__c_sign_extend(type, registers[i]);
  }
  return call_and_convert_result(call, members->result, registers);
}

static sonde_value call_function_with_libffi(c_call *call, const sonde__c_members *members,
                                             uint32_t first) {
  sonde_frame *frame = call->frame;
  sonde__c_value storage[SONDE_MAX_C_MEMBERS];
  ffi_type *layouts[SONDE_MAX_C_MEMBERS + 1]; // one extra element for a split struct
  void *addresses[SONDE_MAX_C_MEMBERS + 1];
  uint32_t count = frame->argument_count + 1 - first;
  for (uint32_t i = 0; i < count; i++) {
    sonde_value value = sonde_load(&frame->slots[first - 1 + i]);
    const sonde_c_type *type = i < members->count ? members->types[i] : infer_vararg_type(value);
    layouts[i] = type->layout;
    addresses[i] = storage[i].bytes;
    sonde_value outcome = convert_argument(call, type, first + i, addresses[i]);
    if (sonde_is_abrupt(outcome)) return outcome;
  }

  ffi_cif cif = members->cif;
  ffi_status status = FFI_OK;
  uint32_t added_count = sonde__c_split_struct_argument(members, layouts, addresses, count);
  if (members->is_variadic) {
    status = ffi_prep_cif_var(&cif, FFI_DEFAULT_ABI, members->count + added_count,
                              count + added_count, members->result->layout, layouts);
  } else if (added_count > 0) {
    status =
        ffi_prep_cif(&cif, FFI_DEFAULT_ABI, count + added_count, members->result->layout, layouts);
  }
  if (status != FFI_OK) {
    return sonde__get_marshaller(frame)->raise_error(
        frame, 0, "libffi does not support these variadic argument types");
  }
  call->cif = &cif;
  sonde_value result = call_and_convert_result(call, members->result, addresses);
  call->cif = nullptr;
  return result;
}

sonde_value sonde_c_call(sonde_frame *frame, const sonde_c_type *signature,
                         sonde_c_function *function, uint32_t first) {
  if (signature->members->takes_frame) {
    return ((sonde_host_fn *)function)(signature->members->data, frame);
  }
  sonde_value outcome = check_argument_count(frame, signature->members, first);
  if (sonde_is_abrupt(outcome)) return outcome;
  c_call call = {.frame = frame, .function = function, .error_number = errno};
  outcome = signature->members->is_direct
                ? call_function_with_registers(&call, signature->members, first)
                : call_function_with_libffi(&call, signature->members, first);
  delete_callbacks(call.callbacks);
  errno = call.error_number;
  return outcome;
}
