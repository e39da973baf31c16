#include "core/debug_info.h"
#include "core/error.h"
#include "core/node.h"
#include "core/state.h"
#include <string.h>

sonde_frame *sl_get_frame_at_level(sonde_frame *frame, int64_t level) {
  if (level < 0) return nullptr;
  while (frame && frame->caller) {
    sonde_value function = sl_frame_get_function(frame);
    if (sl_is_function(function) && level-- == 0) return frame;
    frame = function.type == SL_LIGHT_USERDATA ? sonde_as_pointer(function) : frame->caller;
  }
  return nullptr;
}

sonde_value sl_count_stack_walk_steps(sonde_frame *frame, sonde_frame *innermost, int64_t level) {
  if (!sonde_steps_watched(frame)) return sonde_null();
  int64_t depth = 0;
  for (; innermost && depth < level; depth++) innermost = sl_get_frame_at_level(innermost, 1);
  return sl_count_value_steps(frame, (size_t)depth);
}

static const sl_prototype *get_prototype(const sonde_frame *frame) {
  return frame->root->data;
}

const sl_hook_event *sl_get_hook_event(const sonde_frame *frame) {
  const sl_hook_event *event = sl_get_state(frame)->hooks.event;
  return event && event->frame == frame ? event : nullptr;
}

int sl_frame_get_line(const sonde_frame *frame) {
  if (!frame->root || get_prototype(frame)->is_stripped) return -1;
  const sl_hook_event *event = sl_get_hook_event(frame);
  if (event) return event->line;
  return (int)(frame->site ? ((const sl_node *)frame->site)->line
                           : get_prototype(frame)->first_line);
}

static bool is_in_scope(const sl_variable *variable, uint32_t offset) {
  return variable->start <= offset && offset < variable->end;
}

static uint32_t get_source_offset(const sonde_frame *frame) {
  const sonde_node *body = sonde_child_node(&frame->root->body);
  if (!frame->site) return body->start;
  // At the body node, use the offset of the function's `end` keyword.
  return frame->site == body ? body->start + body->length - 1 : frame->site->start;
}

const sl_variable *sl_frame_get_variable(const sonde_frame *frame, uint32_t index) {
  const sl_prototype *prototype = get_prototype(frame);
  for (uint32_t i = 0; i < prototype->variable_count; i++) {
    const sl_variable *variable = &prototype->variables[i];
    if (variable->is_folded) continue;
    if (is_in_scope(variable, get_source_offset(frame)) && index-- == 0) return variable;
  }
  return nullptr;
}

const sl_variable *sl_find_variable_at(const sonde_frame *frame, uint32_t slot, uint32_t offset) {
  const sl_prototype *prototype = get_prototype(frame);
  for (uint32_t i = 0; i < prototype->variable_count; i++) {
    const sl_variable *variable = &prototype->variables[i];
    if (variable->slot == slot && is_in_scope(variable, offset)) return variable;
  }
  return nullptr;
}

const sl_variable *sl_find_slot_variable(const sonde_frame *frame, uint32_t slot) {
  return sl_find_variable_at(frame, slot, get_source_offset(frame));
}

const sonde_node *sl_get_child_at(const sonde_node *node, uint32_t index) {
  for (const sonde_field *field = node->kind->fields; field && field->name; field++) {
    const void *address = (const char *)node + field->offset;
    if (field->type == SONDE_FIELD_CHILD && index-- == 0) return sonde_child_node(address);
    if (field->type != SONDE_FIELD_CHILDREN) continue;
    const sonde_children *list = address;
    return index < list->count ? sonde_child_node(&list->items[index]) : nullptr;
  }
  return nullptr;
}

sl_reference sl_get_operand_reference(const sonde_frame *frame, int operand) {
  if (!frame->root || !frame->site || operand == SL_NO_OPERAND) return (sl_reference){};
  return sl_get_state(frame)->resolve_operand(frame, operand);
}

sl_reference sl_frame_get_reference(const sonde_frame *frame) {
  const sonde_frame *caller = frame->caller;
  if (frame->is_tail_call || !caller) return (sl_reference){};
  if (sl_frame_get_function(caller).type == sl_make_hook_marker().type)
    return (sl_reference){"hook", "?"};
  // While the state is closing, finalizers are called from the base frame.
  if (caller->caller ? sl_is_nil(sl_frame_get_function(caller))
                     : sl_get_state(frame)->collector.is_finalizing) {
    return (sl_reference){"metamethod", "__gc"};
  }
  return sl_get_operand_reference(caller, SL_CALLEE);
}

// Writes `prefix`, `length` bytes of `text`, and `suffix` to `out`. Avoids snprintf for speed,
// because every `load` calls this function.
static void write_delimited_text(char *out, const char *prefix, const char *text, size_t length,
                                 const char *suffix) {
  stpcpy(mempcpy(stpcpy(out, prefix), text, length), suffix);
}

void sl_format_short_source(const sl_string *chunk_name, char out[SL_MAX_SHORT_SOURCE]) {
  const char *text = chunk_name->bytes;
  // `chunk_name` may be the chunk's entire source code, so scan at most SL_MAX_SHORT_SOURCE bytes.
  size_t length = text[0] == '@' ? chunk_name->length : strnlen(text, SL_MAX_SHORT_SOURCE);
  if (text[0] == '=' || (text[0] == '@' && length <= SL_MAX_SHORT_SOURCE)) {
    write_delimited_text(out, "", text + 1, strnlen(text + 1, SL_MAX_SHORT_SOURCE - 1), "");
  } else if (text[0] == '@') { // keep only the end of a long path
    size_t max_length = SL_MAX_SHORT_SOURCE - sizeof "...";
    write_delimited_text(out, "...", text + length - max_length, max_length, "");
  } else {
    size_t max_length = SL_MAX_SHORT_SOURCE - sizeof "[string \"...\"]";
    const char *newline = memchr(text, '\n', length);
    size_t line = newline ? (size_t)(newline - text) : length;
    bool is_complete = line == length && length < max_length;
    write_delimited_text(out, "[string \"", text, line < max_length ? line : max_length,
                         is_complete ? "\"]" : "...\"]");
  }
}

void sl_format_frame_position(const sonde_frame *frame, char out[SL_MAX_POSITION]) {
  out[0] = '\0';
  if (!frame || !frame->root) return;
  char source[SL_MAX_SHORT_SOURCE];
  sl_format_short_source(get_prototype(frame)->chunk_name, source);
  (void)snprintf(out, SL_MAX_POSITION, "%s:%d: ", source, sl_frame_get_line(frame));
}

void sl_format_level_position(sonde_frame *frame, int64_t level, char out[SL_MAX_POSITION]) {
  const sonde_frame *target_frame = sl_get_frame_at_level(frame, level);
  sl_format_frame_position(
      target_frame && sl_frame_get_line(target_frame) > 0 ? target_frame : nullptr, out);
}
