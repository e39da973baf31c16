// The native functions with which a script inspects and modifies the current event. The script and
// the guest share no objects: scalars and strings are copied, and other values are converted to
// strings.
//
// `frame` is always the native function's frame, in the script's context. A property that the event
// does not have is returned as null.
#include "script_internal.h"
#include <inttypes.h>
#include <sonde/inspect.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

static sonde__script_event *get_current_event(void *tool) {
  return ((sonde__script_tool *)tool)->current_event;
}

sonde_value sonde__script_raise_error(sonde_frame *frame, uint32_t argument_number,
                                      const char *format, ...) {
  char *message;
  va_list arguments;
  va_start(arguments, format);
  if (vasprintf(&message, format, arguments) < 0) message = nullptr;
  va_end(arguments);
  sonde_value completion = sonde__script_get_marshaller(frame)->raise_error(
      frame, argument_number, message ? message : "out of memory formatting an error message");
  free(message);
  return completion;
}

// Returns null if `value`, which is argument `argument_number`, is an integer of at least
// `minimum`. Otherwise raises an error that starts with `requirement`.
static sonde_value check_integer_argument(sonde_frame *frame, uint32_t argument_number,
                                          sonde_value value, int64_t minimum,
                                          const char *requirement) {
  if (value.type != SONDE_INTEGER) {
    return sonde__script_raise_error(frame, argument_number, "%s, got %s", requirement,
                                     sonde__script_get_argument_type(frame, argument_number));
  }
  if (sonde_as_integer(value) >= minimum) return sonde_null();
  return sonde__script_raise_error(frame, argument_number, "%s, got %" PRId64, requirement,
                                   sonde_as_integer(value));
}

// Value conversion

static bool is_scalar(sonde_value value) {
  return value.type <= SONDE_FLOAT;
}

static sonde_value convert_scalar(const sonde_frame *receiver, sonde_value value) {
  const sonde_marshaller *marshaller = sonde__script_get_marshaller(receiver);
  bool is_boolean = value.type == SONDE_FALSE || value.type == SONDE_TRUE;
  if (!is_boolean || !marshaller || marshaller->has_booleans) return value;
  return sonde_integer(value.type == SONDE_TRUE);
}

static sonde_value make_string_or_null(sonde_frame *frame, const char *text) {
  return text ? sonde__script_get_marshaller(frame)->make_string(frame, text) : sonde_null();
}

// Converts `text` to a script string and frees it. A null `text` indicates an allocation failure.
static sonde_value consume_string(sonde_frame *frame, char *text) {
  if (!text) return sonde__script_raise_error(frame, 0, "out of memory allocating a string");
  sonde_value result = make_string_or_null(frame, text);
  free(text);
  return result;
}

static sonde_value convert_value_from_guest(sonde_frame *frame, const sonde_frame *guest,
                                            sonde_value value) {
  if (is_scalar(value)) return convert_scalar(frame, value);
  char *text = nullptr;
  size_t length;
  FILE *out = open_memstream(&text, &length);
  if (out) {
    sonde_context_display(sonde_frame_context(guest), value, out);
    (void)fclose(out);
  }
  return consume_string(frame, text);
}

// Returns argument `argument_number` converted to a guest value, or raises an error in the script.
static sonde_value convert_argument_to_guest(sonde_frame *frame, sonde_frame *guest,
                                             uint32_t argument_number) {
  sonde_value value = sonde__script_get_argument(frame, argument_number);
  if (is_scalar(value)) return convert_scalar(guest, value);
  const char *text;
  if (!sonde__script_get_marshaller(frame)->read_string(value, &text) ||
      !sonde__script_get_marshaller(guest)) {
    return sonde__script_raise_error(frame, argument_number,
                                     "a %s cannot be converted to a guest value",
                                     sonde__script_get_argument_type(frame, argument_number));
  }
  value = sonde__script_get_marshaller(guest)->make_string(guest, text);
  return sonde_is_abrupt(value)
             ? sonde__script_raise_error(frame, 0, "out of memory allocating a guest string")
             : value;
}

// Stack inspection

// One frame of the guest's stack. `entry` is zero-filled if the level is out of range.
typedef struct stack_location {
  sonde_stack_entry entry;
  const sonde_node *node; // the event's node at level 0; otherwise nullptr
  int64_t remaining_levels;
} stack_location;

static bool select_stack_entry(void *data, const sonde_stack_entry *entry) {
  stack_location *self = data;
  if (self->remaining_levels-- > 0) return true;
  self->entry = *entry;
  return false;
}

// Sets `*out` to the guest frame at the stack level given by argument `argument_number`. The level
// defaults to 0, which is the event's frame. Returns null on success, or an error completion.
static sonde_value find_stack_location(void *tool, sonde_frame *frame, uint32_t argument_number,
                                       stack_location *out) {
  *out = (stack_location){};
  sonde_value level = sonde__script_get_argument(frame, argument_number);
  if (level.type == SONDE_NULL) level = sonde_integer(0);
  sonde_value failure = check_integer_argument(frame, argument_number, level, 0,
                                               "level must be a non-negative integer");
  if (sonde_is_abrupt(failure)) return failure;
  const sonde__script_event *current = get_current_event(tool);
  if (!current)
    return sonde__script_raise_error(frame, 0, "no current event: call this function from a hook");

  const sonde_site *site = current->event->site;
  if (level.bits > 0) {
    out->remaining_levels = sonde_as_integer(level);
    if (site) sonde_stack_walk(current->event->frame, select_stack_entry, out);
  } else if (site) {
    out->entry = (sonde_stack_entry){current->event->frame, nullptr, sonde_root_name(site->root),
                                     site->section};
    out->node = site->node;
  } else {
    uint32_t length = (uint32_t)sonde_source_describe(current->source)->length;
    out->entry.section = (sonde_section){current->source, 0, length};
  }
  return sonde_null();
}

static sonde_value builtin_event_function(void *tool, sonde_frame *frame) {
  stack_location location;
  sonde_value failure = find_stack_location(tool, frame, 1, &location);
  if (!location.entry.frame) return failure;
  return make_string_or_null(frame, location.entry.name ? location.entry.name : "(anonymous)");
}

static sonde_value builtin_event_file(void *tool, sonde_frame *frame) {
  stack_location location;
  sonde_value failure = find_stack_location(tool, frame, 1, &location);
  const sonde_source *source = location.entry.section.source;
  return source ? make_string_or_null(frame, sonde_source_describe(source)->name) : failure;
}

static sonde_value builtin_event_line(void *tool, sonde_frame *frame) {
  stack_location location;
  sonde_value failure = find_stack_location(tool, frame, 1, &location);
  sonde_section section = location.entry.section;
  return section.source ? sonde_integer(sonde_section_first(section).line) : failure;
}

static sonde_value builtin_event_text(void *tool, sonde_frame *frame) {
  stack_location location;
  sonde_value failure = find_stack_location(tool, frame, 1, &location);
  sonde_section section = location.entry.section;
  if (!section.source) return failure;
  const sonde_source_info *source = sonde_source_describe(section.source);
  size_t start = section.start < source->length ? section.start : source->length;
  return consume_string(frame, strndup(source->text + start, section.length));
}

// Variable access

// A query for the first variable called `name`, or, if `name` is nullptr, for the variable at the
// 1-based `position`.
typedef struct variable_query {
  const char *name;
  int64_t position;
  const sonde_value *new_value; // the value to assign, or nullptr to read only
  bool is_found;
  sonde_value value;
} variable_query;

static bool match_variable(void *data, sonde_variable *variable) {
  variable_query *self = data;
  if (self->is_found || variable->scope == SONDE_SCOPE_FUNCTION) return false;
  if (self->name ? strcmp(self->name, variable->name) != 0 : --self->position != 0) return false;
  self->is_found = true;
  self->name = variable->name;
  self->value = variable->value;
  if (self->new_value) variable->value = *self->new_value;
  return self->new_value != nullptr;
}

static void find_variable(const stack_location *location, variable_query *query) {
  sonde_frame *guest = location->entry.frame;
  if (!guest) return;
  sonde_frame_visit_variables(guest, location->node, match_variable, query);
  if (!query->is_found && query->name) {
    sonde_context_visit_globals(sonde_frame_context(guest), match_variable, query);
  }
}

static sonde_value builtin_event_variable(void *tool, sonde_frame *frame) {
  sonde_value position = sonde__script_get_argument(frame, 1);
  sonde_value failure =
      check_integer_argument(frame, 1, position, 1, "position must be a positive integer");
  if (sonde_is_abrupt(failure)) return failure;
  stack_location location;
  failure = find_stack_location(tool, frame, 2, &location);
  variable_query query = {.position = sonde_as_integer(position)};
  find_variable(&location, &query);
  return query.is_found ? make_string_or_null(frame, query.name) : failure;
}

static sonde_value builtin_event_get(void *tool, sonde_frame *frame) {
  variable_query query = {};
  stack_location location;
  sonde_value failure = sonde__script_read_string(frame, 1, &query.name);
  if (sonde_is_abrupt(failure)) return failure;
  failure = find_stack_location(tool, frame, 2, &location);
  find_variable(&location, &query);
  return query.is_found ? convert_value_from_guest(frame, location.entry.frame, query.value)
                        : failure;
}

static sonde_value builtin_event_set(void *tool, sonde_frame *frame) {
  variable_query query = {};
  stack_location location;
  sonde_value failure = sonde__script_read_string(frame, 1, &query.name);
  if (sonde_is_abrupt(failure)) return failure;
  failure = find_stack_location(tool, frame, 3, &location);
  if (sonde_is_abrupt(failure)) return failure;
  if (!location.entry.frame)
    return sonde__script_raise_error(frame, 0, "no stack frame at level %" PRId64,
                                     sonde_as_integer(sonde__script_get_argument(frame, 3)));

  sonde_value value = convert_argument_to_guest(frame, get_current_event(tool)->event->frame, 2);
  if (sonde_is_abrupt(value)) return value;
  const char *name = query.name;
  query.new_value = &value;
  find_variable(&location, &query);
  if (!query.is_found) return sonde__script_raise_error(frame, 1, "no such variable: '%s'", name);

  // A language silently ignores an assignment to a read-only variable, so read the variable back to
  // detect that case.
  query = (variable_query){.name = name};
  find_variable(&location, &query);
  bool is_assigned =
      !query.is_found || (query.value.type == value.type && query.value.bits == value.bits);
  return is_assigned ? sonde_null()
                     : sonde__script_raise_error(frame, 1, "variable is read-only: '%s'", name);
}

static sonde_value builtin_event_evaluate(void *tool, sonde_frame *frame) {
  sonde_source_info code = {.name = "(script)"};
  stack_location location;
  sonde_value result = sonde__script_read_string(frame, 1, &code.text);
  if (sonde_is_abrupt(result)) return result;
  result = find_stack_location(tool, frame, 2, &location);
  if (!location.entry.frame) return result;

  code.length = strlen(code.text);
  sonde_error error = {};
  sonde_source *source = nullptr;
  if (sonde_source_new(&code, &source, &error) == SONDE_OK &&
      sonde_frame_evaluate(location.entry.frame, location.node, source, nullptr, &result, &error) ==
          SONDE_OK) {
    result = convert_value_from_guest(frame, location.entry.frame, result);
  } else {
    result = sonde__script_raise_error(frame, 0, "%s", sonde_error_message(&error));
  }
  sonde_source_release(source);
  sonde_error_clear(&error);
  return result;
}

// Event results

static sonde_value builtin_event_value(void *tool, sonde_frame *frame) {
  const sonde__script_event *current = get_current_event(tool);
  if (!current || !current->has_value) return sonde_null();
  const sonde_frame *guest = current->event->frame;
  return convert_value_from_guest(frame, guest, sonde_result_value(guest, current->value));
}

static sonde_value builtin_event_ending(void *tool, sonde_frame *frame) {
  static const char *const names[] = {[SONDE_NORMAL] = "normal",       [SONDE_RETURN] = "normal",
                                      [SONDE_BREAK] = "jump",          [SONDE_JUMP] = "jump",
                                      [SONDE_ERROR] = "error",         [SONDE_UNWIND] = "closed",
                                      [SONDE_TAIL_CALL] = "tail call", [SONDE_KILL] = "stopped"};
  const sonde__script_event *current = get_current_event(tool);
  if (!current || !current->has_value) return sonde_null();
  if (sonde_is_tool_unwind(current->value)) return make_string_or_null(frame, "forced");
  return make_string_or_null(frame, names[sonde_completion_of(current->value)]);
}

static sonde_value builtin_event_operand(void *tool, sonde_frame *) {
  const sonde__script_event *current = get_current_event(tool);
  return current && current->operand ? sonde_integer(current->operand) : sonde_null();
}

static sonde_value builtin_event_force(void *tool, sonde_frame *frame) {
  sonde__script_event *current = get_current_event(tool);
  if (!current ||
      (current->event->type != SONDE_EVENT_ENTER && current->event->type != SONDE_EVENT_EXIT)) {
    return sonde__script_raise_error(frame, 0, "event_force requires an enter or return event");
  }
  sonde_value value = convert_argument_to_guest(frame, current->event->frame, 1);
  if (sonde_is_abrupt(value)) return value;
  current->is_forced = true;
  current->forced_value = value;
  return sonde_null();
}

const sonde__script_native sonde__event_natives[] = {
    {"event_function", builtin_event_function},
    {"event_file", builtin_event_file},
    {"event_line", builtin_event_line},
    {"event_text", builtin_event_text},
    {"event_variable", builtin_event_variable},
    {"event_get", builtin_event_get},
    {"event_set", builtin_event_set},
    {"event_value", builtin_event_value},
    {"event_ending", builtin_event_ending},
    {"event_operand", builtin_event_operand},
    {"event_force", builtin_event_force},
    {"event_evaluate", builtin_event_evaluate},
    {},
};
