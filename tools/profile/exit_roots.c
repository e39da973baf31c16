#include "exit_roots.h"
#include <sonde/inspect.h>
#include <stdlib.h>

typedef struct sonde__exit_root {
  struct sonde__exit_root *next;
  const sonde_context *context;
  sonde_handle *handle;
} exit_root;

static void lock_recording(sonde__exit_roots *self) {
  pthread_mutex_lock(&self->recording->lock);
}

static void unlock_recording(sonde__exit_roots *self) {
  pthread_mutex_unlock(&self->recording->lock);
}

static void retain_value(sonde__exit_roots *self, const sonde_frame *frame, sonde_value value) {
  if (value.type <= SONDE_FLOAT) return;
  lock_recording(self);
  exit_root *added = self->is_enabled ? malloc(sizeof *added) : nullptr;
  sonde_handle *handle = added ? sonde_handle_new(frame, value) : nullptr;
  if (handle) {
    *added = (exit_root){self->entries, sonde_frame_context(frame), handle};
    self->entries = added;
  } else {
    self->recording->has_lost_data |= self->is_enabled;
    free(added);
  }
  unlock_recording(self);
}

void sonde__exit_roots_release(sonde__exit_roots *self, const sonde_context *context) {
  lock_recording(self);
  for (exit_root **link = &self->entries; *link;) {
    exit_root *entry = *link;
    if (context && entry->context != context) {
      link = &entry->next;
      continue;
    }
    *link = entry->next;
    sonde_handle_delete(entry->handle);
    free(entry);
  }
  unlock_recording(self);
}

static bool is_top_level(const sonde_root *root) {
  sonde_section section = sonde_root_section(root);
  return section.source && section.length == sonde_source_describe(section.source)->length;
}

// Returns whether `frame` runs the top level of the main program, rather than a module, a coroutine
// or a finalizer.
static bool is_main_program(const sonde_frame *frame) {
  for (const sonde_frame *caller = frame->caller; caller; caller = caller->caller) {
    if (caller->root) return false;
  }
  return !sonde_fiber_can_yield(frame) && is_top_level(frame->root);
}

// Function entry and exit

static void on_enter_function(void *data, const sonde_event *event) {
  if (!is_main_program(event->frame)) return;
  sonde__exit_roots_release(data, sonde_frame_context(event->frame));
}

// Retains the values of a frame that SONDE_KILL unwinds, or of the main program's frame after an
// error. Scope information is unavailable at function exit, so all slots are retained, including
// stale temporaries.
static void on_exit_function(void *data, const sonde_event *event, sonde_value result) {
  const sonde_frame *frame = event->frame;
  sonde_completion completion = sonde_completion_of(result);
  if (completion != SONDE_KILL && (completion != SONDE_ERROR || !is_main_program(frame))) return;
  bool is_unreachable = completion == SONDE_KILL && sonde_payload(result).type == SONDE_FALSE;
  if (is_unreachable) return;
  // The slot before the first holds the running function.
  for (const sonde_slot *slot = sonde_slots(frame) - 1; slot < sonde_frame_top(frame); slot++) {
    retain_value(data, frame, sonde_load(slot));
  }
}

// Retention of the main program's variables after its last statement

typedef struct variable_visitor {
  sonde__exit_roots *exit_roots;
  const sonde_frame *frame;
} variable_visitor;

static bool retain_variable(void *data, sonde_variable *variable) {
  const variable_visitor *self = data;
  retain_value(self->exit_roots, self->frame, variable->value);
  return false;
}

static void on_exit_last_statement(void *data, const sonde_event *event, sonde_value) {
  if (!is_main_program(event->frame)) return;
  sonde_frame_visit_variables(event->frame, event->site->node, retain_variable,
                              &(variable_visitor){data, event->frame});
}

static void update_end_offset(void *data, const sonde_site *site) {
  uint32_t *end = data;
  if (site->section.start + site->section.length > *end) {
    *end = site->section.start + site->section.length;
  }
}

static uint32_t get_last_statement_end(sonde__exit_roots *self, const sonde_root *root) {
  lock_recording(self);
  bool is_cached = self->root_number == sonde_root_number(root) + 1;
  uint32_t end = is_cached ? self->root_end : 0;
  unlock_recording(self);
  if (is_cached) return end;

  sonde_filter filter = {.tags = SONDE_TAG_STATEMENT,
                         .root_sections = SONDE_SECTIONS(sonde_root_section(root))};
  sonde_status status =
      sonde_query_sites(self->recording->instrumenter, &filter, update_end_offset, &end, nullptr);
  lock_recording(self);
  self->recording->has_lost_data |= status == SONDE_NO_MEMORY;
  self->root_number = sonde_root_number(root) + 1;
  self->root_end = end;
  unlock_recording(self);
  return end;
}

static bool create_last_statement_listener(void *data, const sonde_event *event,
                                           sonde_listener *out) {
  const sonde_site *site = event->site;
  *out = (sonde_listener){.on_exit = on_exit_last_statement, .data = data};
  return is_main_program(event->frame) &&
         site->section.start + site->section.length == get_last_statement_end(data, site->root);
}

// Attaching and detaching the bindings

static void release_recording(void *data) {
  sonde__recording_release(((sonde__exit_roots *)data)->recording);
}

sonde_status sonde__exit_roots_attach(sonde__exit_roots *self, sonde_error *error) {
  sonde__recording *recording = self->recording;
  lock_recording(self);
  self->is_enabled = true;
  unlock_recording(self);
  sonde_listener functions = {on_enter_function, on_exit_function, .on_release = release_recording,
                              .data = self};
  sonde_status status = sonde__recording_retain_on_success(
      recording,
      sonde_attach_listener(recording->instrumenter, &(sonde_filter){.tags = SONDE_TAG_ROOT},
                            &functions, &self->function_binding, error));
  if (status != SONDE_OK) return status;
  sonde_factory statements = {create_last_statement_listener, .on_release = release_recording,
                              .data = self};
  return sonde__recording_retain_on_success(
      recording,
      sonde_attach_factory(recording->instrumenter, &(sonde_filter){.tags = SONDE_TAG_STATEMENT},
                           &statements, &self->statement_binding, error));
}

void sonde__exit_roots_detach(sonde__exit_roots *self) {
  lock_recording(self);
  self->is_enabled = false;
  unlock_recording(self);
  sonde__exit_roots_release(self, nullptr);
  sonde_binding_dispose(self->function_binding);
  sonde_binding_dispose(self->statement_binding);
  self->function_binding = self->statement_binding = nullptr;
}
