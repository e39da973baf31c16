// Runs a Lua program under a debugger. Invoked by debugger.py.
//
//   measure plain OPTION FILE [ARG...]   with no debugger
//   measure idle OPTION FILE [ARG...]    with the breakpoints in $BREAKPOINTS ("FILE:LINE ..."),
//                                        which must all resolve and never be hit
//   measure over OPTION FILE [ARG...]    stepping over every statement of the main chunk
//   measure spin OPTION FILE             with a breakpoint that is set in spin.lua's running loop
#include <pthread.h>
#include <sonde/debug.h>
#include <sonde/lua.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

constexpr uint32_t SPIN_LINE = 10; // a line inside the loop of spin.lua
constexpr unsigned WARMUP_SECONDS = 2;

typedef struct benchmark {
  const char *mode, *file;
  sonde_debugger *debugger;
  uint32_t breakpoint_count, suspension_count;
  _Atomic double breakpoint_set_time;
} benchmark;

static void require_condition(bool condition, const char *message) {
  if (condition) return;
  fprintf(stderr, "measure: %s\n", message);
  _exit(EXIT_FAILURE);
}

static double get_time_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static void on_suspend(void *data, sonde_suspension *suspension) {
  benchmark *self = data;
  self->suspension_count++;
  if (strcmp(self->mode, "over") == 0) {
    sonde_step step = {SONDE_STEP_OVER, .count = 1};
    require_condition(sonde_suspension_request_step(suspension, step, nullptr) == SONDE_OK,
                      "sonde_suspension_request_step failed");
    return;
  }
  require_condition(strcmp(self->mode, "spin") == 0, "a breakpoint was hit in idle mode");
  printf("%.3f\n", get_time_ms() - self->breakpoint_set_time);
  sonde_value value;
  sonde_status status = sonde_suspension_evaluate_expression(
      suspension, nullptr, "is_hit = sum == (i - 1) * i // 2", nullptr, &value, nullptr);
  require_condition(status == SONDE_OK, "cannot assign is_hit in spin.lua");
  sonde_breakpoint_remove(self->debugger, suspension->hits[0].breakpoint);
}

static void add_breakpoint(benchmark *self, const char *path, uint32_t line) {
  sonde_breakpoint_info info = {.path = path, .line = line};
  require_condition(sonde_breakpoint_add(self->debugger, &info, nullptr, nullptr) == SONDE_OK,
                    "sonde_breakpoint_add failed");
}

static void *add_breakpoint_after_warmup(void *data) {
  benchmark *self = data;
  sleep(WARMUP_SECONDS);
  self->breakpoint_set_time = get_time_ms();
  add_breakpoint(self, self->file, SPIN_LINE);
  return nullptr;
}

static void add_idle_breakpoints(benchmark *self) {
  const char *variable = getenv("BREAKPOINTS");
  char *list = strdup(variable ? variable : ""), *rest = list;
  for (char *location; (location = strsep(&rest, " ")); self->breakpoint_count++) {
    char *colon = strrchr(location, ':');
    require_condition(colon, "$BREAKPOINTS is not a list of FILE:LINE");
    *colon = '\0';
    add_breakpoint(self, location, (uint32_t)strtoul(colon + 1, nullptr, 10));
  }
  free(list);
}

static void check_breakpoint_resolved(void *, const sonde_breakpoint_state *state) {
  require_condition(!state->problem, state->problem);
}

int main(int argc, char **argv) {
  require_condition(argc >= 4, "usage: measure plain|idle|over|spin OPTION FILE [ARG...]");
  benchmark self = {.mode = argv[1], .file = argv[3]};
  sonde_engine_config config = {.languages = (const sonde_language *[]){&sonde_lua, nullptr},
                                .options = SONDE_STRINGS(argv[2])};
  sonde_error error = {};
  sonde_engine *engine = nullptr;
  sonde_context *context = nullptr;
  sonde_source *source = nullptr;
  sonde_program *program = nullptr;
  bool is_ready = sonde_engine_new(&config, &engine, &error) == SONDE_OK &&
                  sonde_context_new(engine, "lua", &context, &error) == SONDE_OK &&
                  sonde_source_read(self.file, &source, &error) == SONDE_OK &&
                  sonde_program_parse(context, source, &program, &error) == SONDE_OK;
  if (is_ready && strcmp(self.mode, "plain") != 0) {
    sonde_debugger_config session = {.on_suspend = on_suspend, .data = &self};
    // Add the uncaught-error breakpoint, because editors enable it by default.
    sonde_breakpoint_info errors = {SONDE_BREAK_AT_ERROR, .on_uncaught = true};
    is_ready = sonde_debugger_new(engine, sonde_engine_instrumenter(engine), &session,
                                  &self.debugger, &error) == SONDE_OK &&
               sonde_breakpoint_add(self.debugger, &errors, nullptr, &error) == SONDE_OK;
    self.breakpoint_count = 1;
  }
  require_condition(is_ready, sonde_error_message(&error));

  pthread_t setter;
  bool is_spin_mode = strcmp(self.mode, "spin") == 0, is_step_mode = strcmp(self.mode, "over") == 0;
  if (is_spin_mode)
    require_condition(pthread_create(&setter, nullptr, add_breakpoint_after_warmup, &self) == 0,
                      "pthread_create failed");
  if (is_step_mode)
    require_condition(sonde_debugger_pause(self.debugger, 0, nullptr) == SONDE_OK,
                      "sonde_debugger_pause failed");
  if (strcmp(self.mode, "idle") == 0) add_idle_breakpoints(&self);

  sonde_arguments arguments = {argc, 3, (const char *const *)argv};
  sonde_status status = sonde_program_run(program, &arguments, nullptr, &error);
  require_condition(status == SONDE_OK, sonde_error_message(&error));
  if (is_spin_mode) pthread_join(setter, nullptr);
  require_condition(!is_step_mode || self.suspension_count > 1, "no step completed in over mode");
  for (uint32_t id = 1; id <= self.breakpoint_count; id++) {
    sonde_breakpoint_read(self.debugger, id, check_breakpoint_resolved, nullptr);
  }
  sonde_debugger_delete(self.debugger);
  sonde_context_delete(context);
  sonde_engine_delete(engine);
  sonde_source_release(source);
  return EXIT_SUCCESS;
}
