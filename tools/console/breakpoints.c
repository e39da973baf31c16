// Console commands that create, modify and list breakpoints.
#include "console_internal.h"
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

// Returns the user-visible number of breakpoint `id`, or 0 if `self->breakpoints` has no entry for
// `id`.
static size_t get_breakpoint_number(const sonde_console *self, uint32_t id) {
  for (size_t i = 0; i < self->breakpoints.count; i++) {
    if (self->breakpoints.items[i].text && self->breakpoints.items[i].id == id) return i + 1;
  }
  return 0;
}

static void print_breakpoint_location(const sonde_breakpoint_state *state) {
  if (state->problem) {
    printf("is pending: %s", state->problem);
    return;
  }
  fputs("at ", stdout);
  sonde__print_escaped_string(sonde_source_describe(state->section.source)->name);
  printf(":%" PRIu32, sonde_section_first(state->section).line);
}

void sonde__print_breakpoint_bound(void *console, const sonde_breakpoint_state *state) {
  sonde_console *self = console;
  pthread_mutex_lock(&self->lock);
  size_t number = get_breakpoint_number(self, state->id);
  if (number > 0) {
    printf("Breakpoint %zu ", number);
    print_breakpoint_location(state);
    putchar('\n');
  }
  pthread_mutex_unlock(&self->lock);
}

void sonde__print_breakpoint_hit(const sonde_console *self, sonde_hit hit) {
  size_t number = get_breakpoint_number(self, hit.breakpoint);
  if (hit.problem)
    sonde__print_error("the condition of breakpoint %zu failed: %s", number, hit.problem);
  if (number > 0) printf("Breakpoint %zu, ", number);
}

// Breakpoint creation

// Removes a ":NUMBER" suffix from `text`, or all of `text` if it is a number. Returns the number,
// or 0 if there is none.
static uint32_t strip_trailing_number(char *text) {
  char *colon = strrchr(text, ':'), *digits = colon ? colon + 1 : text;
  size_t length = strspn(digits, "0123456789");
  if (length == 0 || length > 9 || digits[length]) return 0;
  uint32_t number = (uint32_t)strtoul(digits, nullptr, 10);
  if (number > 0) *(colon ? colon : text) = '\0';
  return number;
}

// Parses `location`, which is [FILE:]LINE[:COLUMN], a function name or empty, into `out`. Modifies
// `location` in place; `out->path` and `out->function` may point into it.
static void parse_location(const sonde_console *self, char *location, sonde_breakpoint_info *out) {
  uint32_t last = strip_trailing_number(location),
           first = last ? strip_trailing_number(location) : 0;
  out->line = first ? first : last;
  out->column = first ? last : 0;
  if (*location && last) {
    out->path = location;
  } else if (*location) {
    out->kind = SONDE_BREAK_AT_FUNCTION;
    out->function = location;
  } else if (sonde__get_selected_frame(self) &&
             sonde__get_selected_frame(self)->entry.section.source) {
    sonde_section section = sonde__get_selected_frame(self)->entry.section;
    // Prefer the path to the source object, so that the breakpoint also applies if the file is
    // reloaded.
    out->path = sonde_source_describe(section.source)->path;
    out->source = out->path ? nullptr : section.source;
    if (!last) out->line = sonde_section_first(section).line;
  }
}

// Adds a breakpoint at the location in the first `length` bytes of `text`. Returns its ID, or 0 on
// failure.
static uint32_t add_breakpoint(sonde_console *self, const char *text, size_t length,
                               sonde_breakpoint_info info) {
  char *location = strndup(text, length);
  sonde_status status = location ? SONDE_OK : SONDE_NO_MEMORY;
  sonde_error error = {.status = status};
  uint32_t id = 0;
  if (location) {
    parse_location(self, location, &info);
    status = sonde_breakpoint_add(self->debugger, &info, &id, &error);
  }
  free(location);
  return sonde__check_command_status(status, &error) ? id : 0;
}

static void add_numbered_breakpoint(sonde_console *self, const char *text, size_t length,
                                    sonde_breakpoint_info info) {
  uint32_t id = add_breakpoint(self, text, length, info);
  sonde__entry *entry = id ? sonde__entry_add(&self->breakpoints, text) : nullptr;
  if (!entry) {
    if (id) sonde_breakpoint_remove(self->debugger, id);
    return;
  }
  entry->id = id;
  if (info.condition) {
    entry->text[length] = '\0';
    entry->condition = strdup(info.condition);
  }
  sonde_breakpoint_read(self->debugger, id, sonde__print_breakpoint_bound, self);
}

// Adds a breakpoint from `text`: a location, optionally followed by a condition after "if" (gdb
// syntax) or a comma (pdb syntax).
static void set_breakpoint(sonde_console *self, const char *text, bool is_one_shot) {
  const char *end = strncmp(text, "if ", 3) == 0 ? text : strstr(text, " if ");
  const char *condition = end ? strstr(end, "if ") + 3 : nullptr;
  if (!end) {
    end = strchrnul(text, ',');
    if (*end) condition = end + 1 + strspn(end + 1, " ");
  }
  add_numbered_breakpoint(
      self, text, (size_t)(end - text),
      (sonde_breakpoint_info){.condition = condition, .is_one_shot = is_one_shot});
}

void sonde__handle_break_command(sonde_console *self, const char *argument) {
  set_breakpoint(self, argument, false);
}

void sonde__handle_tbreak_command(sonde_console *self, const char *argument) {
  set_breakpoint(self, argument, true);
}

void sonde__handle_log_command(sonde_console *self, const char *argument) {
  const char *comma = strchr(argument, ',');
  if (!comma) {
    sonde__print_error("missing comma in '%s'; usage: log LOCATION, TEXT", argument);
    return;
  }
  add_numbered_breakpoint(self, argument, (size_t)(comma - argument),
                          (sonde_breakpoint_info){.message = comma + 1 + strspn(comma + 1, " ")});
}

void sonde__handle_until_command(sonde_console *self, const char *argument) {
  self->until_breakpoint =
      add_breakpoint(self, argument, strlen(argument), (sonde_breakpoint_info){});
  self->should_resume = self->until_breakpoint != 0;
}

void sonde__handle_catch_command(sonde_console *self, const char *argument) {
  bool is_all = strcmp(argument, "all") == 0;
  sonde_breakpoint_info info = {SONDE_BREAK_AT_ERROR,
                                .on_caught = is_all || strcmp(argument, "caught") == 0,
                                .on_uncaught = is_all || strcmp(argument, "uncaught") == 0};
  bool is_any = info.on_caught || info.on_uncaught;
  if (!is_any && strcmp(argument, "no") != 0 && strcmp(argument, "none") != 0) {
    sonde__print_error("invalid argument '%s'; usage: catch all|caught|uncaught|none", argument);
    return;
  }
  if (self->error_breakpoint) sonde_breakpoint_remove(self->debugger, self->error_breakpoint);
  self->error_breakpoint = 0;
  if (!is_any) return;
  sonde_error error = {};
  sonde_status status =
      sonde_breakpoint_add(self->debugger, &info, &self->error_breakpoint, &error);
  sonde__check_command_status(status, &error);
}

// Breakpoint modification

void sonde__handle_condition_command(sonde_console *self, const char *argument) {
  const char *condition;
  sonde__entry *entry = sonde__entry_find(&self->breakpoints, argument, &condition);
  if (!entry) return;
  sonde_error error = {};
  sonde_status status =
      sonde_breakpoint_set_condition(self->debugger, entry->id, condition, &error);
  if (!sonde__check_command_status(status, &error)) return;
  free(entry->condition);
  entry->condition = *condition ? strdup(condition) : nullptr;
}

void sonde__handle_ignore_command(sonde_console *self, const char *argument) {
  const char *text;
  const sonde__entry *entry = sonde__entry_find(&self->breakpoints, argument, &text);
  if (!entry) return;
  bool is_zero = strcmp(text, "0") == 0;
  uint32_t count = is_zero ? 0 : sonde__parse_positive_number(text, 0);
  if (count == 0 && !is_zero) return;
  sonde_error error = {};
  sonde_status status = sonde_breakpoint_ignore(self->debugger, entry->id, count, &error);
  sonde__check_command_status(status, &error);
}

typedef void breakpoint_action_fn(sonde_console *self, sonde__entry *entry);

// Applies `action` to each breakpoint listed in `numbers`, or to all breakpoints if `numbers` is
// empty.
static void apply_action_to_breakpoints(sonde_console *self, const char *numbers,
                                        breakpoint_action_fn *action) {
  for (size_t i = 0; !*numbers && i < self->breakpoints.count; i++) {
    if (self->breakpoints.items[i].text) action(self, &self->breakpoints.items[i]);
  }
  for (sonde__entry *entry;
       *numbers && (entry = sonde__entry_find(&self->breakpoints, numbers, &numbers));) {
    action(self, entry);
  }
}

static void delete_breakpoint(sonde_console *self, sonde__entry *entry) {
  sonde_breakpoint_remove(self->debugger, entry->id);
  sonde__entry_clear(entry);
}

static void enable_breakpoint(sonde_console *self, sonde__entry *entry) {
  sonde_error error = {};
  sonde_status status = sonde_breakpoint_enable(self->debugger, entry->id, true, &error);
  sonde__check_command_status(status, &error);
}

static void disable_breakpoint(sonde_console *self, sonde__entry *entry) {
  (void)sonde_breakpoint_enable(self->debugger, entry->id, false, nullptr); // cannot fail
}

void sonde__handle_delete_command(sonde_console *self, const char *argument) {
  apply_action_to_breakpoints(self, argument, delete_breakpoint);
}

void sonde__handle_enable_command(sonde_console *self, const char *argument) {
  apply_action_to_breakpoints(self, argument, enable_breakpoint);
}

void sonde__handle_disable_command(sonde_console *self, const char *argument) {
  apply_action_to_breakpoints(self, argument, disable_breakpoint);
}

// Breakpoint listing

static void print_breakpoint_state(void *data, const sonde_breakpoint_state *state) {
  const sonde__entry *entry = data;
  printf("'%s' ", entry->text);
  print_breakpoint_location(state);
  if (entry->condition) printf(", if %s", entry->condition);
  printf(", hits: %" PRIu64 "%s\n", state->hit_count, state->is_enabled ? "" : ", disabled");
}

static void print_breakpoint(sonde_console *self, sonde__entry *entry) {
  printf("%zu  ", get_breakpoint_number(self, entry->id));
  sonde_breakpoint_read(self->debugger, entry->id, print_breakpoint_state, entry);
}

void sonde__list_breakpoints(sonde_console *self, const char *argument) {
  apply_action_to_breakpoints(self, argument, print_breakpoint);
}
