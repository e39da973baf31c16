// Tiny's `sonde_language` descriptor and its lifecycle callbacks.
#include "tiny.h"
#include <sonde/tiny.h>
#include <stdlib.h>
#include <string.h>

extern const sonde_module tiny_module; // generated from nodes.c; see CMakeLists.txt

static sonde_value create_state(sonde_frame *base) {
  tiny_state *state = sonde_state(base);
  *state = (tiny_state){.mutex = PTHREAD_MUTEX_INITIALIZER};
  return sonde_null();
}

static void destroy_state(void *data) {
  tiny_state *state = data;
  while (state->roots) {
    sonde_root *root = state->roots->root;
    state->roots = state->roots->next;
    sonde_root_unload(root);
  }
  while (state->strings) {
    tiny_string *string = state->strings;
    state->strings = string->next;
    free(string);
  }
  tiny_free_natives(state);
  pthread_mutex_destroy(&state->mutex);
}

sonde_root *tiny_find_function(tiny_state *state, const sonde_source *program, const char *name,
                               size_t length) {
  sonde_root *found = nullptr;
  pthread_mutex_lock(&state->mutex);
  for (const tiny_root *entry = state->roots; entry && !found; entry = entry->next) {
    if (program && sonde_root_section(entry->root).source != program) continue;
    const char *root_name = sonde_root_name(entry->root);
    if (strncmp(root_name, name, length) == 0 && !root_name[length]) found = entry->root;
  }
  pthread_mutex_unlock(&state->mutex);
  return found;
}

sonde_value tiny_call_function(sonde_frame *frame, sonde_value function,
                               const sonde_value *arguments, size_t count) {
  sonde_root *root = sonde_as_pointer(function);
  return sonde_call_with(frame, root, function, arguments, (uint32_t)count);
}

static sonde_value run_main_function(sonde_frame *base, sonde_value function,
                                     const sonde_arguments *) {
  return tiny_call_function(base, function, nullptr, 0);
}

static void display_value(void *, sonde_value value, FILE *out) {
  char buffer[TINY_NUMBER_BUFFER_SIZE];
  tiny_string string = tiny_value_to_string(value, buffer);
  (void)fwrite(string.bytes, 1, string.length, out);
}

static sonde_value raise_error(sonde_frame *frame, sonde_slot *, const char *message) {
  return tiny_raise_error(frame, message);
}

const sonde_language sonde_tiny = {
    .id = "tiny",
    .abi = SONDE_LANGUAGE_ABI,
    .extension = ".tiny",
    .mime_type = "text/x-tiny",
    .tags = SONDE_TAG_ROOT | SONDE_TAG_ROOT_BODY | SONDE_TAG_STATEMENT | SONDE_TAG_EXPRESSION |
            SONDE_TAG_CALL | SONDE_TAG_BRANCH | SONDE_TAG_LOOP | SONDE_TAG_READ_VARIABLE |
            SONDE_TAG_WRITE_VARIABLE | SONDE_TAG_CONSTANT_CONDITION,
    .own_tags = (const char *const[]){"halt", nullptr}, // TINY_TAG_HALT
    .is_thread_safe = true,
    .module = &tiny_module,
    .marshaller = &tiny_marshaller,
    .state_size = sizeof(tiny_state),
    .create = create_state,
    .destroy = destroy_state,
    .parse = tiny_parse_source,
    .run = run_main_function,
    .display = display_value,
    .raise_error = raise_error,
    .name_type = tiny_get_type_name,
    .visit_variables = tiny_visit_variables,
    .describe = tiny_describe_value,
    .visit_members = tiny_visit_members,
    .evaluate = tiny_evaluate_source_in_frame,
    .find_comment = tiny_find_comment,
};
