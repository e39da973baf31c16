#include "tests/support/fixture.h"
#include "ast/root.h"
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>

host fixture;
sonde_instrumenter *embedder;
const char *fixture_compiler_option = "--compiler=off";
bool is_warming_up;

static sem_t thread_blocked, thread_released;

void fixture_open(const sonde_language *language, const char *const *options) {
  fixture_close();
  const char *all_options[8] = {fixture_compiler_option, "--compiler.threshold=3"};
  for (size_t i = 0; options && options[i]; i++) all_options[2 + i] = options[i];
  fixture = host_open(language, all_options);
  embedder = sonde_engine_instrumenter(fixture.engine);
  sem_init(&thread_blocked, 0, 0);
  sem_init(&thread_released, 0, 0);
}

void fixture_close(void) {
  if (fixture.engine) host_close(&fixture);
  fixture = (host){};
}

sonde_source *source_new(const char *name, const char *text) {
  sonde_source *source;
  sonde_source_info info = {.name = name, .text = text, .length = strlen(text)};
  if (sonde_source_new(&info, &source, nullptr) != SONDE_OK) abort();
  return source;
}

sonde_program *load_source(sonde_source *source) {
  sonde_program *program;
  sonde_error error = {};
  if (sonde_program_parse(fixture.context, source, &program, &error) != SONDE_OK) {
    cr_assert_fail("%s", sonde_error_message(&error));
  }
  return program;
}

sonde_program *load_named_program(const char *name, const char *text) {
  sonde_source *source = source_new(name, text);
  sonde_program *program = load_source(source);
  sonde_source_release(source);
  return program;
}

sonde_program *load_program(const char *text) {
  return load_named_program("test", text);
}

sonde_status run_program(sonde_program *program) {
  sonde_error_clear(&fixture.error);
  return sonde_program_run(program, nullptr, &fixture.result, &fixture.error);
}

const char *get_run_error(void) {
  return sonde_error_message(&fixture.error);
}

const char *read_error_output(void) {
  return read_stream(fixture.err);
}

void warm_up_program(sonde_program *program) {
  is_warming_up = true;
  // Ignore the run status, because some test programs are expected to fail.
  for (int i = 0; i < WARMUP_RUN_COUNT; i++) (void)run_program(program);
  is_warming_up = false;
  take_event_log();
}

static pthread_mutex_t event_log_mutex = PTHREAD_MUTEX_INITIALIZER;
static char event_log[1 << 20];
static size_t event_log_length;

void log_event(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  pthread_mutex_lock(&event_log_mutex);
  if (event_log_length > 0) event_log[event_log_length++] = ' ';
  size_t capacity = sizeof event_log - event_log_length;
  event_log_length += (size_t)vsnprintf(event_log + event_log_length, capacity, format, arguments);
  if (event_log_length >= sizeof event_log) abort();
  pthread_mutex_unlock(&event_log_mutex);
  va_end(arguments);
}

const char *take_event_log(void) {
  pthread_mutex_lock(&event_log_mutex);
  const char *text = format_string("%.*s", (int)event_log_length, event_log);
  event_log_length = 0;
  pthread_mutex_unlock(&event_log_mutex);
  return text;
}

const char *get_site_name(const sonde_site *site) {
  if (strcmp(sonde_root_language(site->root)->id, "toy") == 0) {
    return ((const toy_node *)site->node)->name;
  }
  const char *text = sonde_source_describe(site->section.source)->text + site->section.start;
  size_t length = strcspn(text, "{;\n");
  if (length > site->section.length) length = site->section.length;
  while (length > 0 && text[length - 1] == ' ') length--;
  return format_string("[%.*s]", (int)length, text);
}

bool is_at_site(const sonde_event *event, const char *name) {
  return !is_warming_up && strcmp(get_site_name(event->site), name) == 0;
}

const char *format_value(sonde_value value) {
  char text[400] = "";
  FILE *out = fmemopen(text, sizeof text, "w");
  if (!out) abort();
  sonde_context_display(fixture.context, sonde_payload(value), out);
  (void)fclose(out);
  return format_string("%s", text);
}

void log_enter(void *name, const sonde_event *event) {
  log_event("%s+%s", (const char *)name, get_site_name(event->site));
}

const char *get_completion_suffix(sonde_value result) {
  static const char *const suffixes[] = {"",      "!return", "!break",  "!jump",
                                         "!tail", "!error",  "!unwind", "!kill"};
  return suffixes[sonde_completion_of(result)];
}

void log_exit(void *name, const sonde_event *event, sonde_value result) {
  log_event("%s-%s%s", (const char *)name, get_site_name(event->site),
            get_completion_suffix(result));
}

void log_release(void *name) {
  log_event("%s.released", (const char *)name);
}

void log_section(void *name, const sonde_event *event) {
  char separator = event->type == SONDE_EVENT_SECTION_LOAD ? ':' : '~';
  log_event("%s%c%s", (const char *)name, separator, get_site_name(event->site));
}

void log_site(void *, const sonde_site *site) {
  log_event("%s", get_site_name(site));
}

void log_count(void *, const sonde_site *site, uint64_t count) {
  log_event("%s=%" PRIu64, get_site_name(site), count);
}

sonde_listener make_recording_listener(const char *name) {
  return (sonde_listener){.on_enter = log_enter, .on_exit = log_exit, .data = (void *)name};
}

sonde_binding *attach_listener(const sonde_filter *filter, sonde_listener listener) {
  sonde_binding *binding;
  sonde_error error = {};
  if (sonde_attach_listener(embedder, filter, &listener, &binding, &error) != SONDE_OK) {
    cr_assert_fail("%s", sonde_error_message(&error));
  }
  return binding;
}

sonde_binding *attach_factory(const sonde_filter *filter, sonde_factory factory) {
  sonde_binding *binding;
  assert_ok(sonde_attach_factory(embedder, filter, &factory, &binding, nullptr));
  return binding;
}

static sonde_value return_instrumenter(sonde_node *, sonde_frame *frame) {
  return sonde_complete(SONDE_RETURN, sonde_integer((intptr_t)sonde_language_instrumenter(frame)));
}

sonde_instrumenter *toy_get_instrumenter(void) {
  toy_settings saved_settings = toy;
  toy.hook = return_instrumenter;
  sonde_program *program = load_program("h");
  assert_ok(run_program(program));
  sonde_program_delete(program);
  toy_unload_root(toy_get_latest_root());
  toy = saved_settings;
  take_event_log();
  return sonde_as_pointer(fixture.result);
}

sonde_binding *attach_counter(const sonde_filter *filter) {
  sonde_binding *binding;
  assert_ok(sonde_attach_counter(embedder, filter, &(sonde_counter){}, &binding, nullptr));
  return binding;
}

const char *format_counts(sonde_binding *counter) {
  assert_ok(sonde_counts_read(counter, log_count, nullptr));
  return take_event_log();
}

const char *format_matching_sites(const sonde_filter *filter) {
  assert_ok(sonde_query_sites(embedder, filter, log_site, nullptr, nullptr));
  return take_event_log();
}

static bool log_site_if_wrapped(void *root, sonde_child *child) {
  if (!sonde__is_wrapper(child->node)) return true;
  const sonde_node *node = sonde_child_node(child);
  if (sonde__is_wrapper(node)) log_event("twice");
  log_site(nullptr, &(sonde_site){root, node, sonde_node_section(root, node), node->tags});
  return true;
}

const char *format_wrapped_sites(const sonde_root *root) {
  sonde__root *self = sonde__as_root(root);
  pthread_mutex_lock(&self->shared_state->tree_lock);
  bool ok = sonde__walk_tree(&self->base.body, log_site_if_wrapped, self);
  pthread_mutex_unlock(&self->shared_state->tree_lock);
  cr_assert(ok);
  return take_event_log();
}

pthread_t thread_start(void *(*body)(void *data), void *data) {
  pthread_t thread;
  cr_assert(pthread_create(&thread, nullptr, body, data) == 0);
  return thread;
}

static void *run_program_without_result(void *program) {
  return (void *)(uintptr_t)sonde_program_run(program, nullptr, nullptr, nullptr);
}

pthread_t run_program_in_thread(sonde_program *program) {
  return thread_start(run_program_without_result, program);
}

sonde_status thread_join(pthread_t thread) {
  void *result;
  cr_assert(pthread_join(thread, &result) == 0);
  return (sonde_status)(uintptr_t)result;
}

void barrier_block_thread(void) {
  sem_post(&thread_blocked);
  while (sem_wait(&thread_released) != 0) continue;
}

void barrier_wait_for_thread(void) {
  while (sem_wait(&thread_blocked) != 0) continue;
}

void barrier_release_thread(void) {
  sem_post(&thread_released);
}
