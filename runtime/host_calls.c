// Defining host functions as guest globals, and calling global guest functions by name from the
// host.
#include "runtime/c_values.h"
#include "runtime/context.h"

static sonde_status set_no_marshaller_error(const sonde_context *context, sonde_error *error) {
  return sonde_error_set(error, SONDE_BAD_ARGUMENT, "%s has no marshaller for calls to and from C",
                         context->language->id);
}

typedef struct definition {
  const char *name;
  sonde_c_type *signature; // nullptr after ownership passes to the language
  sonde_c_function *function;
} definition;

static sonde_value define_global(sonde_frame *base, void *data, sonde_value) {
  definition *self = data;
  sonde_c_type *signature = self->signature;
  self->signature = nullptr;
  return sonde__get_marshaller(base)->define(base, self->name, signature, self->function);
}

// Enters `context` and defines the global function that `request` describes. Takes ownership of
// `request.signature`.
static sonde_status define_global_in_context(sonde_context *context, definition request,
                                             sonde_error *error) {
  sonde__host_call call = {.body = define_global, .data = &request, .on_error = SONDE_NO_MEMORY};
  sonde_status status = context->language->marshaller ? sonde__context_enter(context, &call, error)
                                                      : set_no_marshaller_error(context, error);
  sonde_c_type_delete(request.signature);
  return status;
}

sonde_status sonde_context_define(sonde_context *context, const char *name, const char *signature,
                                  sonde_c_function *function, sonde_error *error) {
  definition request = {.name = name, .function = function};
  sonde_status status = sonde_c_signature_parse(signature, &request.signature, error);
  return status == SONDE_OK ? define_global_in_context(context, request, error) : status;
}

sonde_status sonde_context_define_native(sonde_context *context, const char *name,
                                         sonde_host_fn *function, void *data, sonde_error *error) {
  definition request = {.name = name, .function = (sonde_c_function *)function};
  sonde_status status = sonde_c_signature_parse("void()", &request.signature, error);
  if (status != SONDE_OK) return status;
  request.signature->members->takes_frame = true;
  request.signature->members->data = data;
  return define_global_in_context(context, request, error);
}

typedef struct named_call {
  const char *name;
  const sonde_value *arguments;
  size_t count;
  bool is_missing;
} named_call;

// Calls the global function that the named_call `data` specifies. Only the marshaller's `call` can
// collect garbage, so the converted arguments need not be rooted.
static sonde_value call_named_function(sonde_frame *base, void *data, sonde_value) {
  named_call *self = data;
  const sonde_marshaller *marshaller = sonde__get_marshaller(base);
  sonde_value function = marshaller->find ? marshaller->find(base, self->name) : sonde_null();
  if (sonde_is_abrupt(function)) return function;
  self->is_missing = !marshaller->is_function(function);
  if (self->is_missing) return sonde_null();

  sonde_value arguments[SONDE_MAX_C_MEMBERS];
  for (size_t i = 0; i < self->count; i++) {
    sonde_value argument = self->arguments[i];
    bool is_host_string = argument.type == SONDE__HOST_STRING;
    arguments[i] =
        is_host_string ? marshaller->make_string(base, sonde_as_pointer(argument)) : argument;
    if (sonde_is_abrupt(arguments[i])) return arguments[i];
  }
  return marshaller->call(base, function, arguments, self->count);
}

sonde_status sonde_context_call(sonde_context *context, const char *name,
                                const sonde_value *arguments, size_t count, sonde_value *result,
                                sonde_error *error) {
  if (!context->language->marshaller) return set_no_marshaller_error(context, error);
  if (count > SONDE_MAX_C_MEMBERS) {
    return sonde_error_set(error, SONDE_BAD_ARGUMENT,
                           "argument count %zu exceeds the maximum of %d", count,
                           SONDE_MAX_C_MEMBERS);
  }
  named_call request = {.name = name, .arguments = arguments, .count = count};
  sonde__host_call call = {
      .body = call_named_function, .data = &request, .on_error = SONDE_GUEST_ERROR};
  sonde_status status = sonde__context_enter(context, &call, error);
  if (status == SONDE_OK && request.is_missing) {
    return sonde_error_set(error, SONDE_BAD_ARGUMENT, "global '%s' is not a function", name);
  }
  if (result && (status == SONDE_OK || status == SONDE_EXITED)) *result = call.result;
  return status;
}
