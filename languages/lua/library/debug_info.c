// debug.getinfo, and the implementation that it shares with lua_getinfo.
#include "library/debug.h"
#include "tooling/hook_lines.h"
#include <string.h>

static_assert(LUA_IDSIZE == SL_MAX_SHORT_SOURCE, "lua_Debug.short_src has the wrong size");

static const sl_prototype *get_prototype(sonde_value function) {
  return function.type == SL_CLOSURE ? sl_get_prototype(sonde_as_pointer(function)) : nullptr;
}

static void fill_source_info(const sl_prototype *prototype, lua_Debug *out) {
  if (!prototype) {
    out->source = "=[C]";
    out->srclen = strlen(out->source);
    memcpy(out->short_src, "[C]", sizeof "[C]");
    out->linedefined = out->lastlinedefined = -1;
    out->what = "C";
    return;
  }
  out->source = prototype->chunk_name->bytes;
  out->srclen = prototype->chunk_name->length;
  sl_format_short_source(prototype->chunk_name, out->short_src);
  out->linedefined = (int)prototype->first_line;
  out->lastlinedefined = (int)prototype->last_line;
  out->what = prototype->first_line == 0 ? "main" : "Lua";
}

static void fill_signature_info(sonde_value function, lua_Debug *out) {
  const sl_prototype *prototype = get_prototype(function);
  const sl_native *native = sonde_as_pointer(function);
  out->nups = (unsigned char)(prototype ? prototype->capture_count : native->upvalue_count);
  out->nparams = (unsigned char)(prototype ? prototype->root->parameter_count : 0);
  out->isvararg = (char)(!prototype || prototype->root->is_variadic);
}

static void fill_name_info(const sonde_frame *call, lua_Debug *out) {
  sl_reference reference = call ? sl_frame_get_reference(call) : (sl_reference){};
  out->name = reference.name;
  out->namewhat = reference.kind ? reference.kind : "";
}

static void fill_transfer_info(const sonde_frame *call, lua_Debug *out) {
  const sl_hook_event *event = call ? sl_get_hook_event(call) : nullptr;
  out->ftransfer = event ? (unsigned short)event->first : 0;
  out->ntransfer = event ? (unsigned short)event->count : 0;
}

bool sl_get_function_info(sonde_value function, const sonde_frame *call, const char *options,
                          lua_Debug *out) {
  for (const char *option = options; *option; option++) {
    switch (*option) {
    case 'S': fill_source_info(get_prototype(function), out); break;
    case 'l': out->currentline = call ? sl_frame_get_line(call) : -1; break;
    case 'u': fill_signature_info(function, out); break;
    case 'n': fill_name_info(call, out); break;
    case 't': out->istailcall = (char)(call && call->is_tail_call); break;
    case 'r': fill_transfer_info(call, out); break;
    }
  }
  return options[strspn(options, "SlunrtLf")] == '\0';
}

typedef struct info_builder {
  sonde_frame *frame;
  sl_table *table;
  sonde_value function;
  lua_Debug info;
} info_builder;

static sonde_value set_field(const info_builder *self, const char *name, sonde_value value) {
  return sl_set_named_field(self->frame, self->table, name, value);
}

static sonde_value set_string_field(const info_builder *self, const char *name, const char *text) {
  return text ? set_field(self, name, sl_make_c_string(self->frame, text)) : sonde_null();
}

static sonde_value set_option_fields(const info_builder *self, char option) {
  const lua_Debug *info = &self->info;
  const sl_prototype *prototype = get_prototype(self->function);
  switch (option) {
  case 'S':
    SL_TRY(prototype ? set_field(self, "source", sl_string_to_value(prototype->chunk_name))
                     : set_string_field(self, "source", info->source));
    SL_TRY(set_string_field(self, "short_src", info->short_src));
    SL_TRY(set_field(self, "linedefined", sonde_integer(info->linedefined)));
    SL_TRY(set_field(self, "lastlinedefined", sonde_integer(info->lastlinedefined)));
    return set_string_field(self, "what", info->what);
  case 'u':
    SL_TRY(set_field(self, "nups", sonde_integer(info->nups)));
    SL_TRY(set_field(self, "nparams", sonde_integer(info->nparams)));
    return set_field(self, "isvararg", sonde_boolean(info->isvararg));
  case 'n':
    SL_TRY(set_string_field(self, "name", info->name));
    return set_string_field(self, "namewhat", info->namewhat);
  case 'r':
    SL_TRY(set_field(self, "ftransfer", sonde_integer(info->ftransfer)));
    return set_field(self, "ntransfer", sonde_integer(info->ntransfer));
  case 'l': return set_field(self, "currentline", sonde_integer(info->currentline));
  case 't': return set_field(self, "istailcall", sonde_boolean(info->istailcall));
  case 'L': return set_field(self, "activelines", sl_get_active_lines(self->frame, self->function));
  default: return set_field(self, "func", self->function);
  }
}

sonde_value sl_builtin_debug_getinfo(sonde_frame *frame) {
  sl_target_thread target = sl_get_target_thread(frame);
  const char *options = SL_GET_C_STRING_OR(frame, target.next_argument + 1, "flnSrtu");
  if (*options == '>')
    return sl_raise_argument_error(frame, target.next_argument + 1, "invalid option '>'");

  info_builder self = {.frame = frame, .function = sl_get_argument(frame, target.next_argument)};
  const sonde_frame *call = nullptr;
  if (!sl_is_function(self.function)) {
    int64_t level = SL_CHECK_INTEGER(frame, target.next_argument);
    SL_TRY(sl_count_stack_walk_steps(frame, target.innermost_frame, level));
    call = sl_get_frame_at_level(target.innermost_frame, level);
    if (!call) return sonde_null();
    self.function = sl_frame_get_function(call);
  }
  if (!sl_get_function_info(self.function, call, options, &self.info)) {
    return sl_raise_argument_error(frame, target.next_argument + 1, "invalid option");
  }
  self.table = sl_as_table(SL_TRY(sl_make_table(frame, 0, 0)));
  for (; *options; options++) SL_TRY(set_option_fields(&self, *options));
  return sl_table_to_value(self.table);
}
