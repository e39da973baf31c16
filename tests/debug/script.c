#include "script.h"
#include <ctype.h>
#include <stdlib.h>

static void append_log(scripted_session *self, const char *text) {
  self->log = format_string("%s%s%s", self->log, *self->log ? " " : "", text);
}

// Returns the label letter at the end of `line`, or else the line number as a string.
static const char *get_line_label(const sonde_source *source, uint32_t line) {
  const char *cursor = sonde_source_describe(source)->text;
  for (uint32_t i = 1; i < line; i++) cursor = strchr(cursor, '\n') + 1;
  size_t length = strcspn(cursor, "\r\n");
  bool has_letter = length > 3 && isupper(cursor[length - 1]) && cursor[length - 2] == ' ' &&
                    strchr("#-", cursor[length - 3]);
  return has_letter ? format_string("%c", cursor[length - 1]) : format_string("%u", line);
}

static const char *get_section_label(sonde_section section) {
  return section.source ? get_line_label(section.source, sonde_section_first(section).line)
                        : "native";
}

typedef struct command_context {
  scripted_session *session;
  sonde_suspension *suspension;
  const sonde_suspension_frame *frame;
  const char *output; // the output of the current command
  sonde_error error;  // set by a failed command; logged by on_suspend
} command_context;

static void append_output(command_context *self, const char *text) {
  self->output = format_string("%s%s%s", self->output, *self->output ? ", " : "", text);
}

static const char *format_value(const command_context *self, sonde_value value) {
  char *formatted = sonde_suspension_format_value(self->suspension, value, 20);
  char *address = strstr(formatted, ": 0x");
  const char *text =
      format_string("%.*s", address ? (int)(address - formatted) : INT32_MAX, formatted);
  free(formatted);
  return text;
}

static void append_variable(void *data, const char *name, sonde_value value) {
  append_output(data, format_string("%s=%s", name, format_value(data, value)));
}

static void append_stack(command_context *self, sonde_suspension_stack stack) {
  for (size_t i = 0; i < stack.count; i++) {
    const sonde_stack_entry *entry = &stack.frames[i].entry;
    append_output(self, format_string("%s@%s", entry->name ? entry->name : "?",
                                      get_section_label(entry->section)));
  }
}

static bool evaluate_expression(command_context *self, const char *text, sonde_value *out) {
  return sonde_suspension_evaluate_expression(self->suspension, self->frame, text, nullptr, out,
                                              &self->error) == SONDE_OK;
}

static bool execute_step_command(command_context *self, const char *command, const char *argument) {
  static const char *const kinds[] = {"into", "over", "out"};
  sonde_step step = {.count = *argument ? (uint32_t)strtoul(argument, nullptr, 10) : 1,
                     .by_expression = *command == 'x'};
  while (step.kind <= SONDE_STEP_OUT &&
         strcmp(command + step.by_expression, kinds[step.kind]) != 0) {
    step.kind++;
  }
  if (step.kind <= SONDE_STEP_OUT)
    (void)sonde_suspension_request_step(self->suspension, step, &self->error);
  return step.kind <= SONDE_STEP_OUT;
}

#define IS_COMMAND(name) (strcmp(command, name) == 0)

static bool execute_control_command(command_context *self, const char *command,
                                    const char *argument) {
  sonde_value value;
  uint32_t number = (uint32_t)strtoul(argument, nullptr, 10);
  if (IS_COMMAND("frame")) {
    cr_assert(number < self->suspension->stack.count);
    self->frame = &self->suspension->stack.frames[number];
  } else if (IS_COMMAND("restart")) {
    (void)sonde_suspension_restart_frame(self->suspension, self->frame, &self->error);
  } else if (IS_COMMAND("return")) {
    if (evaluate_expression(self, argument, &value))
      (void)sonde_suspension_force_return(self->suspension, self->frame, value, &self->error);
  } else if (IS_COMMAND("kill")) {
    sonde_suspension_terminate_context(self->suspension);
  } else if (IS_COMMAND("remove")) {
    cr_assert(sonde_breakpoint_remove(self->session->debugger, number));
  } else if (IS_COMMAND("break")) {
    session_add_line_breakpoint(self->session, argument);
  } else if (IS_COMMAND("close")) {
    sonde_debugger_delete(self->session->debugger);
    self->session->debugger = nullptr;
  } else {
    return execute_step_command(self, command, argument);
  }
  return true;
}

static void append_hits(command_context *self) {
  for (size_t i = 0; i < self->suspension->hit_count; i++) {
    sonde_hit hit = self->suspension->hits[i];
    append_output(self, format_string("#%u%s%s", hit.breakpoint, hit.problem ? " " : "",
                                      hit.problem ? hit.problem : ""));
  }
  if (self->suspension->ends_step) append_output(self, "step");
  if (self->suspension->is_pause) append_output(self, "pause");
  if (self->suspension->is_error)
    append_output(self, self->suspension->is_caught ? "caught" : "uncaught");
}

static void append_node_source(command_context *self) {
  sonde_section section = self->frame->entry.section;
  const char *text = sonde_source_describe(section.source)->text + section.start;
  append_output(
      self,
      format_string("%.*s%s%s", (int)section.length, text, self->suspension->is_after ? " -> " : "",
                    self->suspension->is_after ? format_value(self, self->suspension->value) : ""));
}

static void execute_command(command_context *self, const char *command, const char *argument) {
  sonde_value value;
  sonde_variable_container locals = {.frame = self->frame};
  if (IS_COMMAND("print")) {
    if (evaluate_expression(self, argument, &value)) append_output(self, format_value(self, value));
  } else if (IS_COMMAND("set")) {
    const char *space = strrchr(argument, ' '),
               *name = format_string("%.*s", (int)(space - argument), argument);
    if (evaluate_expression(self, space, &value))
      (void)sonde_suspension_set_variable(self->suspension, locals, name, value, &self->error);
  } else if (IS_COMMAND("list")) {
    locals.scope = (sonde_scope_kind)strtoul(argument, nullptr, 10);
    cr_assert(sonde_suspension_list_variables(self->suspension, locals, 0, SIZE_MAX,
                                              append_variable, self) == SONDE_OK);
  } else if (IS_COMMAND("open")) { // lists the last 3 members
    cr_assert(evaluate_expression(self, argument, &value));
    sonde_value_info info = sonde_suspension_get_value_info(
        self->suspension, (sonde_variable_container){.value = value});
    size_t count = info.element_count + info.field_count;
    append_output(self, format_string("%zu+%zu", info.element_count, info.field_count));
    sonde_status status = sonde_suspension_list_variables(
        self->suspension, (sonde_variable_container){.value = value}, count > 3 ? count - 3 : 0, 3,
        append_variable, self);
    cr_assert(status == SONDE_OK);
  } else if (IS_COMMAND("stack")) {
    append_stack(self, self->suspension->stack);
  } else if (IS_COMMAND("coroutines")) { // also selects the last coroutine's outermost frame
    size_t count;
    const sonde_suspension_stack *stacks =
        sonde_suspension_get_coroutines(self->suspension, &count);
    for (size_t i = 0; i < count; i++) append_stack(self, stacks[i]);
    if (count > 0) self->frame = &stacks[count - 1].frames[stacks[count - 1].count - 1];
  } else if (IS_COMMAND("hits")) {
    append_hits(self);
  } else if (IS_COMMAND("returned")) {
    append_output(self, self->suspension->returned ? format_value(self, *self->suspension->returned)
                                                   : "nothing");
  } else if (IS_COMMAND("text")) {
    append_node_source(self);
  } else {
    cr_assert(execute_control_command(self, command, argument), "unknown command %s", command);
  }
}

static void on_suspend(void *data, sonde_suspension *suspension) {
  scripted_session *session = data;
  cr_assert(suspension->stack.count > 0 && strlen(session->log) < 2000, "%s", session->log);
  command_context self = {session, suspension, .frame = suspension->stack.frames};
  append_log(session, get_section_label(self.frame->entry.section));

  const char *cursor = session->script, *end = cursor + strcspn(cursor, "|*");
  if (*end != '*') session->script = end + (*end == '|');
  while ((cursor += strspn(cursor, " ;")) < end) {
    const char *command = format_string("%.*s", (int)strcspn(cursor, " ;|*"), cursor);
    cursor += strlen(command);
    cursor += strspn(cursor, " ");
    int length = (int)strcspn(cursor, ";|*");
    while (length > 0 && cursor[length - 1] == ' ') length--;
    self.output = "";
    execute_command(&self, command, format_string("%.*s", length, cursor));
    cursor += length;
    if (self.error.status != SONDE_OK)
      append_output(&self, format_string("!%s", self.error.message));
    sonde_error_clear(&self.error);
    if (*self.output) session->log = format_string("%s(%s)", session->log, self.output);
  }
}

static void on_breakpoint_bound(void *data, const sonde_breakpoint_state *state) {
  scripted_session *self = data;
  self->bound_lines = format_string("%s%s ", self->bound_lines, get_section_label(state->section));
}

static void on_log_message(void *data, uint32_t, const char *text) {
  append_log(data, format_string("<%s>", text));
}

static void on_release(void *data) {
  ((scripted_session *)data)->release_count++;
}

static bool is_not_library(void *, const sonde_source *source) {
  return strcmp(sonde_source_describe(source)->name, "library") != 0;
}

static void start_debugger(scripted_session *self) {
  self->log = self->script = self->bound_lines = "";
  sonde_debugger_config config = {on_suspend,
                                  on_breakpoint_bound,
                                  on_log_message,
                                  .on_release = on_release,
                                  .data = self,
                                  .steps_by_expression = true,
                                  .steps_into = is_not_library};
  sonde_engine *engine = self->host.engine;
  cr_assert(sonde_debugger_new(engine, sonde_engine_instrumenter(engine), &config, &self->debugger,
                               nullptr) == SONDE_OK);
}

void session_open(scripted_session *self, const sonde_language *language, const char *tier,
                  const char *program, const char *option) {
  *self = (scripted_session){.host = host_open(language, SONDE_STRINGS(tier, option))};
  sonde_source_info info = {.name = "test", .text = program, .length = strlen(program)};
  const char *path = format_string("%s/tests/debug/cases/%s", SONDE_SOURCE_DIR, program);
  cr_assert((strchr(program, ' ') ? sonde_source_new(&info, &self->source, nullptr)
                                  : sonde_source_read(path, &self->source, nullptr)) == SONDE_OK);
  start_debugger(self);
}

void session_open_shared(scripted_session *self, const scripted_session *first) {
  *self = (scripted_session){.host = first->host, .source = first->source};
  start_debugger(self);
}

void session_close(scripted_session *self) {
  sonde_debugger_delete(self->debugger);
  host_close(&self->host);
  sonde_source_release(self->source);
  cr_assert(self->release_count == 1);
}

uint32_t session_add_breakpoint(scripted_session *self, const char *line_label,
                                sonde_breakpoint_info info) {
  if (line_label) {
    info.source = self->source;
    info.line = (uint32_t)strtoul(line_label, nullptr, 10);
    if (isupper(*line_label)) {
      do info.line++;
      while (strcmp(get_line_label(self->source, info.line), line_label) != 0);
    }
  }
  uint32_t id;
  cr_assert(sonde_breakpoint_add(self->debugger, &info, &id, nullptr) == SONDE_OK);
  return id;
}

uint32_t session_add_line_breakpoint(scripted_session *self, const char *line_label) {
  return session_add_breakpoint(self, line_label, (sonde_breakpoint_info){});
}

static sonde_program *parse_program(scripted_session *self) {
  sonde_program *program;
  sonde_error *error = &self->host.error;
  sonde_status status = sonde_program_parse(self->host.context, self->source, &program, error);
  cr_assert(status == SONDE_OK, "%s", sonde_error_message(error));
  return program;
}

static const char *run_program(scripted_session *self, sonde_program *program, const char *script) {
  self->log = "";
  self->script = script;
  sonde_error_clear(&self->host.error);
  // Some programs fail intentionally; tests check `host.error`.
  (void)sonde_program_run(program, nullptr, nullptr, &self->host.error);
  return self->log;
}

const char *session_run_script(scripted_session *self, const char *script) {
  return run_program(self, parse_program(self), script);
}

void expect_log(const sonde_language *language, const char *program, const char *line_label,
                const char *script, const char *expected) {
  FOR_EACH_TIER(tier) {
    scripted_session self;
    session_open(&self, language, tier, program, nullptr);
    sonde_program *parsed = parse_program(&self);
    for (int i = 0; i < 4; i++) assert_string_equal(run_program(&self, parsed, ""), "");
    session_add_line_breakpoint(&self, line_label);
    const char *log = run_program(&self, parsed, script);
    cr_assert(strcmp(log, expected) == 0, "%s: expected \"%s\", got \"%s\"", tier, expected, log);
    session_close(&self);
  }
}
