#include "library/traceback.h"
#include "core/debug_info.h"
#include "library/ffi.h"
#include "library/library.h"
#include <string.h>

// The numbers of innermost and outermost frames that a truncated traceback prints.
constexpr int64_t INNERMOST_FRAME_COUNT = 10;
constexpr int64_t OUTERMOST_FRAME_COUNT = 11;

// Returns a string key whose value in `table` is `target`, or nullptr.
static const char *find_string_key(const sl_table *table, sonde_value target) {
  sonde_value key, value;
  for (size_t position = 0; (position = sl_table_get_next_entry(table, position, &key, &value));) {
    if (sl_is_string(key) && sl_is_raw_equal(value, target)) return sl_as_string(key)->bytes;
  }
  return nullptr;
}

sl_export sl_find_export(const sl_state *state, sonde_value function) {
  sonde_value loaded = sl_get_loaded_modules(state), key, module;
  for (size_t position = 0;
       loaded.type == SL_TABLE &&
       (position = sl_table_get_next_entry(sl_as_table(loaded), position, &key, &module));) {
    if (!sl_is_string(key)) continue;
    const char *name = sl_as_string(key)->bytes;
    if (sl_is_raw_equal(module, function)) return (sl_export){nullptr, name};
    const char *field =
        module.type == SL_TABLE ? find_string_key(sl_as_table(module), function) : nullptr;
    if (field) return (sl_export){strcmp(name, "_G") == 0 ? nullptr : name, field};
  }
  return (sl_export){nullptr, sl_get_bound_function_name(function)};
}

// Counts the steps of an unsuccessful sl_find_export, which visits every field of every module.
static sonde_value count_export_search_steps(sonde_frame *frame) {
  if (!sonde_steps_watched(frame)) return sonde_null();
  sonde_value modules = sl_get_loaded_modules(sl_get_state(frame));
  if (modules.type != SL_TABLE) return sonde_null();
  const sl_table *loaded = sl_as_table(modules);
  size_t scan_length = sl_get_scan_length(loaded, 0, 0);
  sonde_value key, module;
  for (size_t position = 0;
       (position = sl_table_get_next_entry(loaded, position, &key, &module));) {
    if (module.type == SL_TABLE) scan_length += sl_get_scan_length(sl_as_table(module), 0, 0);
  }
  return sl_count_value_steps(frame, scan_length);
}

sonde_value sl_format_exported_name(sonde_frame *frame, sonde_value function) {
  SL_TRY(count_export_search_steps(frame));
  sl_export found = sl_find_export(sl_get_state(frame), function);
  if (found.module) return sl_format_string(frame, "%s.%s", found.module, found.name);
  return found.name ? sl_make_c_string(frame, found.name) : sonde_null();
}

// Returns nullptr for a native function whose caller is a fiber's base frame, such as the launcher,
// because no Lua code called it.
const char *sl_get_native_name(const sonde_frame *frame) {
  sonde_value function = sl_frame_get_function(frame);
  if (function.type != SL_NATIVE || !frame->caller->caller) return nullptr;
  const char *name = ((const sl_native *)sonde_as_pointer(function))->name;
  if (!name) name = sl_frame_get_reference(frame).name;
  if (!name) name = sl_find_export(sl_get_state(frame), function).name;
  return name ? name : "?";
}

// Returns the function description that follows "in" on the traceback line for `call`. `source` is
// the short source name of the function.
static sonde_value describe_function(sonde_frame *frame, const sonde_frame *call,
                                     const char *source) {
  sonde_value exported = SL_TRY(sl_format_exported_name(frame, sl_frame_get_function(call)));
  if (!sl_is_nil(exported))
    return sl_format_string(frame, "function '%s'", sl_as_string(exported)->bytes);
  sl_reference reference = sl_frame_get_reference(call);
  if (reference.kind) return sl_format_string(frame, "%s '%s'", reference.kind, reference.name);
  if (!call->root) return sl_make_c_string(frame, "?");
  const sl_prototype *prototype = call->root->data;
  if (prototype->first_line == 0) return sl_make_c_string(frame, "main chunk");
  return sl_format_string(frame, "function <%s:%u>", source, prototype->first_line);
}

static sonde_value add_frame_line(sl_buffer *out, const sonde_frame *call) {
  char source[SL_MAX_SHORT_SOURCE] = "[C]";
  if (call->root)
    sl_format_short_source(((const sl_prototype *)call->root->data)->chunk_name, source);
  sl_buffer_add_c_string(out, "\n\t");
  sl_buffer_add_c_string(out, source);
  int line = sl_frame_get_line(call);
  if (line > 0) {
    sl_buffer_add_byte(out, ':');
    sl_buffer_add_value(out, sonde_integer(line));
  }
  sl_buffer_add_c_string(out, ": in ");
  sl_buffer_add_value(out, SL_TRY(describe_function(out->frame, call, source)));
  if (call->is_tail_call) sl_buffer_add_c_string(out, "\n\t(...tail calls...)");
  return sonde_null();
}

sonde_value sl_format_traceback(sonde_frame *frame, sonde_value message, sonde_frame *innermost) {
  sl_buffer out;
  sl_buffer_init(&out, frame);
  if (!sl_is_nil(message)) {
    sl_buffer_add_value(&out, message);
    sl_buffer_add_byte(&out, '\n');
  }
  sl_buffer_add_c_string(&out, "stack traceback:");

  int64_t depth = 0;
  for (sonde_frame *call = innermost; call; call = sl_get_frame_at_level(call, 1)) depth++;
  SL_TRY(sl_count_value_steps(frame, (size_t)depth));
  int64_t omitted_count = depth - INNERMOST_FRAME_COUNT - OUTERMOST_FRAME_COUNT, printed_count = 0;
  for (sonde_frame *call = innermost; call; call = sl_get_frame_at_level(call, 1)) {
    if (printed_count++ == INNERMOST_FRAME_COUNT && omitted_count > 1) {
      // Print `omitted_count - 1`, to match the count that lua5.4 prints.
      sl_buffer_add_c_string(&out, "\n\t...\t(skipping ");
      sl_buffer_add_value(&out, sonde_integer(omitted_count - 1));
      sl_buffer_add_c_string(&out, " levels)");
      call = sl_get_frame_at_level(call, omitted_count);
    }
    SL_TRY(add_frame_line(&out, call));
  }
  return sl_buffer_finish(&out);
}
