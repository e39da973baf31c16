// Commands that print stacks, source code and values.
#include "console_internal.h"
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

constexpr size_t VALUE_WIDTH = 70;
constexpr size_t RESULT_WIDTH = 400;
constexpr uint32_t LIST_LINE_COUNT = 10;
constexpr uint32_t ITEMS_PER_PAGE = 100;

static void print_value(const sonde_console *self, sonde_value value, size_t width) {
  char *text = sonde_suspension_format_value(self->suspension, value, width);
  sonde__print_escaped_string(text ? text : "(out of memory)");
  putchar('\n');
  free(text);
}

const sonde_suspension_frame *sonde__get_selected_frame(const sonde_console *self) {
  return self->stack.count > 0 ? &self->stack.frames[self->frame_index] : nullptr;
}

// Source listing

static void print_source_line(sonde_source *source, uint32_t number, bool is_current) {
  sonde_section line = sonde_source_line(source, number);
  printf("%s%4" PRIu32 "  ", is_current ? "=>" : "  ", number);
  sonde__print_escaped_bytes(sonde_source_describe(source)->text + line.start, line.length);
  putchar('\n');
}

static uint32_t get_frame_line(const sonde_suspension_frame *frame) {
  return sonde_section_first(frame->entry.section).line;
}

void sonde__handle_list_command(sonde_console *self, const char *argument) {
  const sonde_suspension_frame *frame = sonde__get_selected_frame(self);
  sonde_source *source = frame ? frame->entry.section.source : nullptr;
  if (!source) {
    sonde__print_error("the selected frame has no source");
    return;
  }
  uint32_t first = self->next_line;
  if (*argument || !first) {
    uint32_t middle = sonde__parse_positive_number(argument, get_frame_line(frame));
    if (!middle) return;
    first = middle > LIST_LINE_COUNT / 2 ? middle - LIST_LINE_COUNT / 2 : 1;
  }
  uint32_t length = (uint32_t)sonde_source_describe(source)->length;
  uint32_t last = sonde_section_last((sonde_section){source, 0, length}).line;
  if (first > last)
    sonde__print_error("cannot list from line %" PRIu32 ": the source ends at line %" PRIu32, first,
                       last);
  uint32_t line = first;
  for (; line <= last && line < first + LIST_LINE_COUNT; line++)
    print_source_line(source, line, line == get_frame_line(frame));
  self->next_line = line;
}

// Stack commands

static void print_frame(const sonde_suspension_frame *frame) {
  sonde__print_escaped_string(frame->entry.name ? frame->entry.name : "(anonymous)");
  sonde_source *source = frame->entry.section.source;
  if (source) {
    fputs(" at ", stdout);
    sonde__print_escaped_string(sonde_source_describe(source)->name);
    printf(":%" PRIu32, get_frame_line(frame));
  }
  putchar('\n');
}

static void print_selected_frame(const sonde_console *self) {
  const sonde_suspension_frame *frame = sonde__get_selected_frame(self);
  if (!frame) return;
  print_frame(frame);
  if (frame->entry.section.source)
    print_source_line(frame->entry.section.source, get_frame_line(frame), true);
}

static void select_frame(sonde_console *self, size_t index) {
  if (index >= self->stack.count) {
    sonde__print_error("frame index %td is out of range; the stack has %zu frames",
                       (ptrdiff_t)index, self->stack.count);
    return;
  }
  self->frame_index = index;
  self->next_line = 0;
  printf("#%zu  ", index);
  print_selected_frame(self);
}

void sonde__handle_backtrace_command(sonde_console *self, const char *argument) {
  size_t count = sonde__parse_positive_number(argument, ITEMS_PER_PAGE);
  for (size_t i = 0; i < self->stack.count && i < count; i++) {
    printf("%s#%zu  ", i == self->frame_index ? "=>" : "  ", i);
    print_frame(&self->stack.frames[i]);
  }
  if (count > 0 && count < self->stack.count)
    printf("... and %zu more\n", self->stack.count - count);
}

// Parses `text` as a non-negative integer into `*out`. For invalid input, prints an error and
// returns false.
static bool parse_index(const char *text, size_t *out) {
  bool is_zero = strcmp(text, "0") == 0;
  *out = is_zero ? 0 : sonde__parse_positive_number(text, 0);
  return is_zero || *out > 0;
}

void sonde__handle_frame_command(sonde_console *self, const char *argument) {
  size_t index = self->frame_index;
  if (!*argument || parse_index(argument, &index)) select_frame(self, index);
}

void sonde__handle_up_command(sonde_console *self, const char *argument) {
  size_t count = sonde__parse_positive_number(argument, 1);
  if (count > 0) select_frame(self, self->frame_index + count);
}

void sonde__handle_down_command(sonde_console *self, const char *argument) {
  size_t count = sonde__parse_positive_number(argument, 1);
  if (count > 0)
    // If `count` exceeds `frame_index`, the subtraction wraps and select_frame rejects the index.
    select_frame(self, self->frame_index - count);
}

static size_t get_default_frame_index(sonde_suspension_stack stack) {
  return sonde_suspension_get_default_frame_index(&(sonde_suspension){.stack = stack});
}

void sonde__handle_coroutine_command(sonde_console *self, const char *argument) {
  size_t count, number;
  const sonde_suspension_stack *stacks = sonde_suspension_get_coroutines(self->suspension, &count);
  if (!*argument) {
    for (size_t i = 0; i < count && !sonde_is_cancelled(&sonde__console_cancel); i++) {
      printf("%zu  ", i + 1);
      print_frame(&stacks[i].frames[get_default_frame_index(stacks[i])]);
    }
    if (count == 0) puts("No coroutine is suspended.");
  } else if (parse_index(argument, &number)) {
    if (number > count) {
      sonde__print_error("coroutine %zu does not exist; %zu are suspended", number, count);
      return;
    }
    self->stack = number > 0 ? stacks[number - 1] : self->suspension->stack;
    self->frame_index = 0;
    select_frame(self, get_default_frame_index(self->stack));
  }
}

// Value commands

bool sonde__evaluate_text_in_selected_frame(sonde_console *self, const char *text,
                                            sonde_value *out) {
  sonde_error error = {};
  if (!*text) {
    sonde__print_error("missing expression");
    return false;
  }
  sonde_status status = sonde_suspension_evaluate_expression(
      self->suspension, sonde__get_selected_frame(self), text, &sonde__console_cancel, out, &error);
  return sonde__check_command_status(status, &error);
}

void sonde__handle_print_command(sonde_console *self, const char *argument) {
  sonde_value value;
  if (sonde__evaluate_text_in_selected_frame(self, argument, &value))
    print_value(self, value, RESULT_WIDTH);
}

void sonde__handle_set_command(sonde_console *self, const char *argument) {
  // Accept gdb's `set var` syntax.
  if (strncmp(argument, "var ", 4) == 0 && argument[4] != '=') argument += 4;
  sonde_value value;
  sonde__evaluate_text_in_selected_frame(self, argument, &value);
}

static void print_variable(void *console, const char *name, sonde_value value) {
  sonde__print_escaped_string(name);
  fputs(" = ", stdout);
  print_value(console, value, VALUE_WIDTH);
}

static void print_variables(sonde_console *self, sonde_variable_container container, size_t first,
                            size_t count) {
  sonde_status status = sonde_suspension_list_variables(self->suspension, container, first, count,
                                                        print_variable, self);
  if (status != SONDE_OK) sonde__print_error("out of memory listing variables; some were omitted");
}

void sonde__handle_members_command(sonde_console *self, const char *argument) {
  const char *from = strstr(argument, " from ");
  size_t first = from ? sonde__parse_positive_number(from + strlen(" from "), 0) : 1;
  char *expression = strndup(argument, from ? (size_t)(from - argument) : SIZE_MAX);
  sonde_variable_container members = {};
  if (expression && first > 0 &&
      sonde__evaluate_text_in_selected_frame(self, expression, &members.value)) {
    sonde_value_info info = sonde_suspension_get_value_info(self->suspension, members);
    size_t count = info.element_count + info.field_count;
    print_variables(self, members, first - 1, ITEMS_PER_PAGE);
    if (first > count) printf("The value has %zu members.\n", count);
    if (first + ITEMS_PER_PAGE <= count)
      printf("... of %zu; try members %s from %zu\n", count, expression, first + ITEMS_PER_PAGE);
  }
  free(expression);
}

static bool has_prefix(const char *string, const char *prefix) {
  return *prefix && strncmp(string, prefix, strlen(prefix)) == 0;
}

void sonde__handle_info_command(sonde_console *self, const char *argument) {
  bool lists_locals = has_prefix("locals", argument) || has_prefix("args", argument);
  if (has_prefix("breakpoints", argument)) {
    sonde__list_breakpoints(self, "");
  } else if (!lists_locals && !has_prefix("globals", argument)) {
    sonde__print_error("invalid topic '%s'; usage: info locals|globals|breakpoints", argument);
  } else if (sonde__get_selected_frame(self)) {
    for (sonde_scope_kind scope = SONDE_SCOPE_LOCAL; scope <= SONDE_SCOPE_GLOBAL; scope++) {
      if (lists_locals == (scope == SONDE_SCOPE_GLOBAL)) continue;
      sonde_variable_container variables = {sonde__get_selected_frame(self), .scope = scope};
      print_variables(self, variables, 0, SIZE_MAX);
    }
  }
}

void sonde__handle_display_command(sonde_console *self, const char *argument) {
  if (*argument && !sonde__entry_add(&self->displays, argument)) return;
  for (size_t i = *argument ? self->displays.count - 1 : 0; i < self->displays.count; i++) {
    const char *expression = self->displays.items[i].text;
    if (!expression) continue;
    printf("%zu: %s = ", i + 1, expression);
    sonde__handle_print_command(self, expression);
  }
}

void sonde__handle_undisplay_command(sonde_console *self, const char *argument) {
  sonde__entry *entry = sonde__entry_find(&self->displays, argument, nullptr);
  if (entry) sonde__entry_clear(entry);
}

// Suspension report

// After an expression step, prints the current expression, because a source line may contain
// several expressions.
static void print_current_expression(const sonde_console *self) {
  const sonde_suspension_frame *frame = sonde__get_selected_frame(self);
  sonde_tags tags = frame && frame->node ? frame->node->tags : 0;
  bool is_statement = (tags & SONDE_TAG_STATEMENT) && !self->suspension->is_after;
  if (!self->suspension->ends_step || !(tags & SONDE_TAG_EXPRESSION) || is_statement) return;
  sonde_section section = frame->entry.section;
  fputs(self->suspension->is_after ? "After " : "Before ", stdout);
  sonde__print_escaped_bytes(sonde_source_describe(section.source)->text + section.start,
                             section.length < VALUE_WIDTH ? section.length : VALUE_WIDTH);
  fputs(self->suspension->is_after ? ": " : "\n", stdout);
  if (self->suspension->is_after) print_value(self, self->suspension->value, VALUE_WIDTH);
}

void sonde__print_suspension(sonde_console *self) {
  sonde_suspension *suspension = self->suspension;
  if (suspension->is_error) {
    fputs(suspension->is_caught ? "Caught error: " : "Uncaught error: ", stdout);
    bool is_text = sonde_suspension_get_value_info(
                       suspension, (sonde_variable_container){.value = suspension->value})
                       .is_text;
    print_value(self, suspension->value, is_text ? 0 : RESULT_WIDTH);
  }
  if (suspension->returned) {
    fputs("Returned ", stdout);
    print_value(self, *suspension->returned, RESULT_WIDTH);
  }
  if (!self->has_started) puts("Stopped before the first statement. Type `help` for the commands.");
  if (self->has_started && suspension->is_pause) fputs("Paused, ", stdout);
  if (sonde_debugger_threads(self->debugger, nullptr, 0) > 1)
    printf("Thread %" PRIu32 ", ", suspension->thread);
  for (size_t i = 0; i < suspension->hit_count; i++)
    sonde__print_breakpoint_hit(self, suspension->hits[i]);
  print_selected_frame(self);
  print_current_expression(self);
  sonde__handle_display_command(self, "");
}
