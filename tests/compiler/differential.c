// Tests that generated programs produce identical results in every tier and in lua5.4. The
// environment variable SONDE_SEEDS=FIRST-LAST selects the range of seeds; `./dev differential` sets
// it.
#include "tests/compiler/generator.h"
#include "tests/compiler/support.h"
#include <sonde/lua.h>
#include <sonde/tiny.h>
#include <stdlib.h>

TestSuite(differential, .init = enter_temp_directory, .fini = remove_temp_directory);

typedef struct seed_range {
  unsigned first, last;
} seed_range;

static seed_range get_seed_range(void) {
  const char *text = getenv("SONDE_SEEDS");
  if (!text) return (seed_range){1, 8};
  char *end;
  seed_range range = {.first = (unsigned)strtoul(text, &end, 10)};
  range.last = *end == '-' ? (unsigned)strtoul(end + 1, &end, 10) : range.first;
  cr_assert(end != text && !*end && range.first <= range.last,
            "SONDE_SEEDS is \"%s\"; expected FIRST-LAST", text);
  return range;
}

// Varies --compiler.threshold by `seed`, so that the first compilation occurs with different
// profile states.
static const char *get_threshold_option(unsigned seed) {
  static const int thresholds[] = {14, 40, 90};
  return format_string("--compiler.threshold=%d", thresholds[seed % 3]);
}

static bool has_compiler_error(const char *log) {
  return strstr(log, "failed ") || strstr(log, "bailout ");
}

// Comparison of instrumentation events, through the C API

typedef struct event_digest {
  uint64_t hash, count;
} event_digest;

static void update_event_hash(event_digest *self, uint64_t number) {
  self->hash = (self->hash ^ number) * UINT64_C(0x100000001B3);
}

static void on_enter(void *data, const sonde_event *event) {
  event_digest *self = data;
  self->count++;
  update_event_hash(self, (uint64_t)event->site->section.start << 32 | event->site->section.length);
  for (const sonde_frame *frame = event->frame; frame; frame = frame->caller) {
    update_event_hash(self, frame->root ? sonde_root_section(frame->root).start : 0);
  }
}

static void on_node_exit(void *data, const sonde_event *event, sonde_value result) {
  update_event_hash(data, event->site->section.start);
  update_event_hash(data, result.type);
  if ((uint8_t)result.type == SONDE_INTEGER) update_event_hash(data, result.bits);
}

static void on_branch(void *data, const sonde_event *event, bool direction) {
  update_event_hash(data, (uint64_t)event->site->section.start * 2 + direction);
}

static void on_count(void *data, const sonde_site *site, uint64_t count) {
  event_digest *self = data;
  self->count += count;
  self->hash += (count + 1) * (site->section.start + 1) * (site->section.length + 7);
}

// Returns the output, the error and a digest of the events of one run. Depending on `seed`, the run
// has no probe, counters, a listener on statements, or a listener on every node.
static const char *run_and_summarize_program(const sonde_language *language, const char *text,
                                             unsigned seed, const char *const *options,
                                             const char **log) {
  host self = host_open(language, options);
  sonde_instrumenter *instrumenter = sonde_engine_instrumenter(self.engine);
  event_digest digest = {};
  sonde_filter filter = {.tags = seed % 4 == 3 ? 0 : SONDE_TAG_STATEMENT};
  sonde_listener listener = {on_enter, on_node_exit, on_branch, .data = &digest};
  sonde_binding *counter = nullptr;
  if (seed % 4 == 1) {
    cr_assert(sonde_attach_counter(instrumenter, &filter, &(sonde_counter){}, &counter, nullptr) ==
              SONDE_OK);
  } else if (seed % 4 > 1) {
    cr_assert(sonde_attach_listener(instrumenter, &filter, &listener, nullptr, nullptr) ==
              SONDE_OK);
  }
  sonde_program *program = host_parse(&self, text);
  sonde_status status = sonde_program_run(program, nullptr, nullptr, &self.error);
  if (counter) cr_assert(sonde_counts_read(counter, on_count, &digest) == SONDE_OK);
  cr_assert(seed % 4 == 0 || digest.count > 0);

  const char *observed = format_string("%s%s\n%lu events, %lx", read_stream(self.out),
                                       status == SONDE_OK ? "" : sonde_error_message(&self.error),
                                       digest.count, digest.hash);
  *log = read_stream(self.err);
  sonde_program_delete(program);
  host_close(&self);
  return observed;
}

static void compare_events(const sonde_language *language, const char *(*generate)(unsigned seed)) {
  seed_range range = get_seed_range();
  for (unsigned seed = range.first; seed <= range.last; seed++) {
    const char *text = generate(seed), *log;
    const char *expected =
        run_and_summarize_program(language, text, seed, SONDE_STRINGS("--compiler=off"), &log);
    const char *const *options =
        SONDE_STRINGS("--compiler=eager", "--compiler.log", get_threshold_option(seed),
                      seed % 5 == 0 ? "--compiler.verify=fail" : nullptr);
    const char *actual = run_and_summarize_program(language, text, seed, options, &log);
    cr_expect(strcmp(actual, expected) == 0, "seed %u:\n%s\nexpected:\n%s\nactual:\n%s", seed, text,
              expected, actual);
    cr_expect(strstr(log, "compiled ") && !has_compiler_error(log), "seed %u:\n%s\n%s", seed, text,
              log);
  }
}

Test(differential, tiny_events_match_between_tiers) {
  compare_events(&sonde_tiny, generate_tiny_program);
}

Test(differential, lua_events_match_between_tiers) {
  compare_events(&sonde_lua, generate_lua_program);
}

// Comparison of output and coverage, through the command line

// Returns the first line of `text` that differs from `other`.
static const char *find_differing_line(const char *text, const char *other) {
  const char *line = text;
  for (; *text && *text == *other; text++, other++) {
    if (*text == '\n') line = text + 1;
  }
  return format_string("%.*s", (int)strcspn(line, "\n"), line);
}

// Runs main.lua with the compiler option `mode`, checks that its output equals `expected`, and
// returns its coverage report, which is empty if `seed` is odd. The program runs `phase_command`
// between its phases.
static const char *compare_output_with_reference(unsigned seed, const char *mode,
                                                 const char *phase_command, const char *expected) {
  file_write("out.info", "");
  process_result run =
      RUN_SONDE("run", mode, get_threshold_option(seed), "--compiler.log",
                seed % 2 == 0 ? "--coverage=out.info" : "--", "main.lua", phase_command);
  cr_expect(run.status == 0 && strcmp(run.out, expected) == 0 && !has_compiler_error(run.err),
            "seed %u, %s: status %d\nexpected: %s\nactual:   %s\n%s\n%s", seed, mode, run.status,
            find_differing_line(expected, run.out), find_differing_line(run.out, expected), run.err,
            file_read("main.lua"));
  if (strcmp(mode, "--compiler=eager") == 0) assert_contains(run.err, "compiled ");
  return file_read("out.info");
}

Test(differential, lua_output_matches_reference_in_every_tier) {
  seed_range range = get_seed_range();
  for (unsigned seed = range.first; seed <= range.last; seed++) {
    file_write("main.lua", generate_lua_program(seed));
    process_result reference = RUN_COMMAND("lua5.4", "main.lua");
    cr_assert(reference.status == 0, "seed %u: %s%s", seed, reference.err, file_read("main.lua"));

    const char *interpreted =
        compare_output_with_reference(seed, "--compiler=off", "true", reference.out);
    const char *eager =
        compare_output_with_reference(seed, "--compiler=eager", "true", reference.out);
    // The `sleep` between phases lets the background compiler install code, at points that vary
    // between runs.
    const char *background =
        compare_output_with_reference(seed, "--compiler=on", "sleep 0.1", reference.out);
    cr_expect(strcmp(eager, interpreted) == 0 && strcmp(background, interpreted) == 0,
              "seed %u: coverage differs between tiers", seed);
  }
}
