// Root lifecycle: a root is created at the first reference to its function, receives its body at
// the definition, and is published at the end of the parse.
#include "parser.h"
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

tiny_function *tiny_function_new(tiny_parser *self, tiny_token name, uint32_t parameter_count) {
  sonde_root *root = sonde_root_new(self->frame, self->source);
  tiny_root *root_data = root ? sonde_root_allocate(root, sizeof *root_data) : nullptr;
  char *name_copy = root_data ? sonde_root_allocate(root, name.length + 1) : nullptr;
  tiny_function *function = name_copy ? malloc(sizeof *function) : nullptr;
  if (function) {
    root_data->root = root;
    *function = (tiny_function){
        .name = name, .root_data = root_data, .info.parameter_count = parameter_count};
    function->info.name = memcpy(name_copy, name.text, name.length);
    HASH_ADD_KEYPTR(hh, self->functions, name.text, name.length, function);
    if (function->hh.tbl) return function;
  }
  free(function);
  if (root) sonde_root_unload(root);
  return tiny_report_out_of_memory(self);
}

tiny_function *tiny_find_or_declare_function(tiny_parser *self, tiny_token name,
                                             uint32_t argument_count) {
  tiny_function *existing;
  HASH_FIND(hh, self->functions, name.text, name.length, existing);
  if (!existing) return tiny_function_new(self, name, argument_count);
  if (existing->info.parameter_count == argument_count) return existing;
  return tiny_report_error(self, name.start,
                           "the argument count of '%s' is %u here, but %u on line %u",
                           existing->info.name, argument_count, existing->info.parameter_count,
                           sonde_source_position(self->source, existing->name.start).line);
}

sonde_root *tiny_find_callee(tiny_parser *self, tiny_token name, uint32_t argument_count) {
  if (!self->location) {
    const tiny_function *callee = tiny_find_or_declare_function(self, name, argument_count);
    return callee ? callee->root_data->root : nullptr;
  }
  sonde_root *root =
      tiny_find_function(sonde_state(self->frame), self->location->program, name.text, name.length);
  if (root && root->parameter_count == argument_count) return root;
  return tiny_report_error(self, name.start, "no function '%.*s' takes %u arguments",
                           (int)name.length, name.text, argument_count);
}

sonde_root *tiny_find_callback(tiny_parser *self, tiny_token name) {
  const tiny_function *existing;
  HASH_FIND(hh, self->functions, name.text, name.length, existing);
  if (existing) return existing->root_data->root;
  return tiny_report_error(self, name.start,
                           "function '%.*s' must be defined before '&' refers to it",
                           (int)name.length, name.text);
}

void tiny_set_function_body(tiny_parser *self, sonde_node *body) {
  if (!body) return;
  // Tiny functions have no prologue, so `body` has both SONDE_TAG_ROOT and SONDE_TAG_ROOT_BODY.
  body->tags = SONDE_TAG_ROOT | SONDE_TAG_ROOT_BODY;
  sonde_root_info *info = &self->scope->function->info;
  tiny_close_scope(self, 0);
  info->data = self->scope->function->root_data;
  info->body = body;
  info->start = body->start;
  info->length = body->length;
  info->slot_count = self->scope->slot_count;
}

// Reports undefined functions, then publishes every root unless an error was reported.
static void publish_roots(tiny_parser *self) {
  for (const tiny_function *function = self->functions; function; function = function->hh.next) {
    if (!function->info.body)
      tiny_report_error(self, function->name.start, "unknown function '%s'", function->info.name);
  }
  for (const tiny_function *function = self->functions; function && !tiny_has_failed(self);
       function = function->hh.next) {
    if (sonde_root_publish(function->root_data->root, &function->info) != SONDE_OK)
      tiny_report_out_of_memory(self);
  }
}

static void add_root_to_context(tiny_state *state, tiny_root *root_data) {
  pthread_mutex_lock(&state->mutex);
  LL_PREPEND(state->roots, root_data);
  pthread_mutex_unlock(&state->mutex);
}

sonde_value tiny_finish_parse(tiny_parser *self, const tiny_function *entry_function) {
  sonde_value result = sonde_pointer(TINY_FUNCTION, entry_function->root_data->root);
  publish_roots(self);

  tiny_function *function = self->functions;
  HASH_CLEAR(hh, self->functions);
  for (tiny_function *next; function; function = next) {
    next = function->hh.next;
    if (tiny_has_failed(self)) {
      sonde_root_unload(function->root_data->root);
    } else {
      add_root_to_context(sonde_state(self->frame), function->root_data);
    }
    free(function);
  }
  return tiny_has_failed(self) ? self->error : result;
}
