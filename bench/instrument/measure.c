// Takes one measurement of instrumentation overhead and prints it. Invoked by probes.py.
//
//   events OPTION CLIENT FILE COUNT   prints the statement count and seconds of one warm run
//   steady OPTION CLIENT FILE COUNT   delimits warm runs before attach and after dispose
//   attach OPTION NODES               prints the site count and the seconds to attach and dispose
//   bindings OPTION COUNT             prints nothing; growth.py times the process
#include "inlined.h"
#include <inttypes.h>
#include <sonde/lua.h>
#include <sonde/tool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

constexpr int WARMUP_RUN_COUNT = 12;

extern const sonde_module inlined_module;

static sonde_error error;
static sonde_instrumenter *instrumenter;
static const sonde_filter statements = {.tags = SONDE_TAG_STATEMENT};

static void check_status(sonde_status status) {
  if (status == SONDE_OK) return;
  fprintf(stderr, "%s\n", sonde_error_message(&error));
  exit(EXIT_FAILURE);
}

static double get_cpu_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void ignore_event(void *, const sonde_event *) {}

static bool create_listener(void *, const sonde_event *, sonde_listener *out) {
  out->on_enter = ignore_event;
  return true;
}

// Attaches the kind of binding that `client` names. Returns nullptr if `client` is "none".
static sonde_binding *attach_client(const char *client, const sonde_filter *filter) {
  sonde_binding *binding = nullptr;
  if (strcmp(client, "listener") == 0) {
    sonde_listener listener = {.on_enter = ignore_event};
    check_status(sonde_attach_listener(instrumenter, filter, &listener, &binding, &error));
  } else if (strcmp(client, "inlined") == 0) {
    sonde_listener listener = {.on_enter = ignore_event_inlined, .module = &inlined_module};
    check_status(sonde_attach_listener(instrumenter, filter, &listener, &binding, &error));
  } else if (strcmp(client, "adding") == 0) {
    static uint64_t total;
    sonde_listener listener = {
        .on_enter = add_section_length_inlined, .data = &total, .module = &inlined_module};
    check_status(sonde_attach_listener(instrumenter, filter, &listener, &binding, &error));
  } else if (strcmp(client, "factory") == 0) {
    sonde_factory factory = {.create = create_listener};
    check_status(sonde_attach_factory(instrumenter, filter, &factory, &binding, &error));
  } else if (strcmp(client, "counter") == 0) {
    check_status(sonde_attach_counter(instrumenter, filter, &(sonde_counter){}, &binding, &error));
  } else if (strcmp(client, "calls") == 0) {
    sonde_call_listener listener = {.on_call = ignore_event};
    check_status(sonde_attach_call_listener(instrumenter, nullptr, &listener, &binding, &error));
  }
  return binding;
}

// Parses `source` in `context`, and releases the caller's reference to `source`.
static sonde_program *parse_source(sonde_context *context, sonde_source *source) {
  sonde_program *program;
  check_status(sonde_program_parse(context, source, &program, &error));
  sonde_source_release(source);
  return program;
}

static sonde_program *parse_file(sonde_context *context, const char *path) {
  sonde_source *source;
  check_status(sonde_source_read(path, &source, &error));
  return parse_source(context, source);
}

static void run_program(sonde_program *program, const char *count) {
  sonde_arguments arguments = {2, 0, SONDE_STRINGS("workload", count)};
  check_status(sonde_program_run(program, &arguments, nullptr, &error));
}

static void warm_up_program(sonde_program *program) {
  for (int i = 0; i < WARMUP_RUN_COUNT; i++) run_program(program, "1000");
}

static void add_count(void *total, const sonde_site *, uint64_t count) {
  *(uint64_t *)total += count;
}

static void measure_events(sonde_program *program, const char *client, const char *count) {
  uint64_t events = 0;
  sonde_binding *counter = attach_client("counter", &statements);
  run_program(program, count);
  check_status(sonde_counts_read(counter, add_count, &events));
  sonde_binding_dispose(counter);

  // Large functions are optimized in the background, so sleep between rounds until their
  // compilation finishes.
  attach_client(client, &statements);
  for (int i = 0; i < 4; i++) {
    warm_up_program(program);
    nanosleep(&(struct timespec){.tv_nsec = 100000000}, nullptr);
  }
  double start = get_cpu_seconds();
  run_program(program, count);
  printf("%" PRIu64 " %.6f\n", events, get_cpu_seconds() - start);
}

// Callgrind dumps its counts on entry to this function (`--dump-before` in probes.py).
[[gnu::noinline]] static void mark_callgrind_dump(void) {
  __asm__ volatile("");
}

// Warms up `program`, then measures one run between two Callgrind dumps. The `collect` program runs
// after the warm-up, so that each measured run starts from the same heap state.
static void run_program_between_marks(sonde_program *program, sonde_program *collect,
                                      const char *count) {
  warm_up_program(program);
  run_program(collect, "");
  run_program(program, count);
  mark_callgrind_dump();
  run_program(program, count);
  mark_callgrind_dump();
}

static sonde_program *parse_text(sonde_context *context, const char *text) {
  sonde_source *source;
  sonde_source_info info = {.name = "text", .text = text, .length = strlen(text)};
  check_status(sonde_source_new(&info, &source, &error));
  return parse_source(context, source);
}

static void measure_steady_state(sonde_context *context, sonde_program *program, const char *client,
                                 const char *count) {
  sonde_program *collect = parse_text(context, "collectgarbage()");
  run_program_between_marks(program, collect, count);
  sonde_binding *binding = attach_client(client, &statements);
  warm_up_program(program);
  sonde_binding_dispose(binding);
  run_program_between_marks(program, collect, count);
}

static void count_site(void *total, const sonde_site *site) {
  add_count(total, site, 1);
}

// Generates and parses a program of about `node_count` sites. Each line defines and calls one
// function of about 100 sites.
static sonde_program *parse_generated_program(sonde_context *context, long node_count) {
  char *text;
  size_t length;
  FILE *out = open_memstream(&text, &length);
  if (!out) exit(EXIT_FAILURE);
  for (long i = 0; i < node_count / 104; i++) {
    fputs("do local function f(a)", out);
    for (int j = 0; j < 25; j++) fputs(" a = a + 1", out);
    fputs(" end f(0) end\n", out);
  }
  if (fclose(out) != 0) exit(EXIT_FAILURE);
  sonde_program *program = parse_text(context, text);
  free(text);
  return program;
}

static void measure_attach(sonde_context *context, long node_count) {
  run_program(parse_generated_program(context, node_count), "");
  double start = get_cpu_seconds();
  sonde_binding *binding = attach_client("listener", nullptr);
  double attached = get_cpu_seconds();
  sonde_binding_dispose(binding);
  double disposed = get_cpu_seconds();
  attach_client("listener", &(sonde_filter){.lines = SONDE_RANGES({7, 8})});
  double narrowed = get_cpu_seconds();

  uint64_t sites = 0;
  check_status(sonde_query_sites(instrumenter, nullptr, count_site, &sites, &error));
  printf("%" PRIu64 " %.6f %.6f %.6f\n", sites, attached - start, disposed - attached,
         narrowed - disposed);
}

// Attaches `count` bindings to every statement of a small program, so the number of events is
// proportional to `count`.
static void run_program_with_bindings(sonde_context *context, long count) {
  sonde_program *program = parse_text(context, "for i = 1, 20000 do local a = i end");
  sonde_binding **bindings = calloc((size_t)count + 1, sizeof(sonde_binding *));
  if (!bindings) exit(EXIT_FAILURE);
  run_program(program, "");
  for (long i = 0; i < count; i++) bindings[i] = attach_client("listener", &statements);
  run_program(program, "");
  // Sleep so that growth.py can sample the peak memory usage.
  nanosleep(&(struct timespec){.tv_nsec = 30000000}, nullptr);
  for (long i = 0; i < count; i++) sonde_binding_dispose(bindings[i]);
  free(bindings);
}

int main(int argc, char **argv) {
  if (argc != 4 && argc != 6) {
    fputs("expected 3 or 5 arguments; run this through bench/probes.py\n", stderr);
    return EXIT_FAILURE;
  }
  sonde_engine_config config = {.languages = (const sonde_language *[]){&sonde_lua, nullptr},
                                .options = SONDE_STRINGS(argv[2])};
  sonde_engine *engine;
  sonde_context *context;
  check_status(sonde_engine_new(&config, &engine, &error));
  check_status(sonde_context_new(engine, "lua", &context, &error));
  instrumenter = sonde_engine_instrumenter(engine);

  if (argc == 4 && strcmp(argv[1], "bindings") == 0) {
    run_program_with_bindings(context, strtol(argv[3], nullptr, 10));
  } else if (argc == 4) {
    measure_attach(context, strtol(argv[3], nullptr, 10));
  } else if (strcmp(argv[1], "events") == 0) {
    measure_events(parse_file(context, argv[4]), argv[3], argv[5]);
  } else {
    measure_steady_state(context, parse_file(context, argv[4]), argv[3], argv[5]);
  }
  sonde_context_delete(context);
  sonde_engine_delete(engine);
  return EXIT_SUCCESS;
}
