// Runs each sample in every combination of tier and tool, and compares the outputs.
#include "capabilities.h"
#include <sonde/conformance.h>
#include <sonde/launcher.h>
#include <stdlib.h>
#include <string.h>

static const char *const tiers[] = {"--compiler=off", "--compiler=eager"};

// Index 0 runs uninstrumented, and index CAPABILITY_RUN attaches the capability listeners.
static const char *const tool_options[] = {
    nullptr,   nullptr,         "--coverage",      "--profile",
    "--trace", "--allocations", "--limit.time=1h", "--limit.steps=4000000000"};
constexpr size_t CAPABILITY_RUN = 1;

typedef struct checker {
  const sonde_language *language;
  FILE *out;
  sonde__capabilities capabilities;
  size_t faults;
} checker;

// The output of one run. `outcome` is the guest's output followed by its error message, if any.
// `messages` is the engine's stderr.
typedef struct transcript {
  char *outcome, *messages;
  size_t outcome_size, messages_size;
} transcript;

static void append_stderr(void *outcome, const sonde_event *, sonde_stream stream,
                          const void *bytes, size_t size) {
  if (stream == SONDE_STDERR) fwrite(bytes, 1, size, outcome);
}

// Runs `sample` in a new context of `engine`. Fails only if the listeners or the context cannot be
// created, or if `sample` has a syntax error.
static sonde_status run_sample_in_engine(checker *self, sonde_engine *engine, sonde_source *sample,
                                         bool records_capabilities, sonde_error *error) {
  FILE *outcome = sonde_engine_output(engine, SONDE_STDOUT);
  sonde_output_listener both_streams = {.on_write = append_stderr, .data = outcome};
  sonde_context *context = nullptr;
  sonde_status status = sonde_attach_output_listener(sonde_engine_instrumenter(engine),
                                                     &both_streams, nullptr, error);
  if (status == SONDE_OK && records_capabilities)
    status = sonde__capabilities_attach(&self->capabilities, engine, error);
  if (status == SONDE_OK) status = sonde_context_new(engine, self->language->id, &context, error);
  if (status != SONDE_OK) return status;

  sonde_error run_error = {};
  sonde_program *program;
  const char *name = sonde_source_describe(sample)->name;
  sonde_arguments arguments = {.count = 1, .values = &name};
  status = sonde_program_parse(context, sample, &program, &run_error);
  if (status == SONDE_OK) status = sonde_program_run(program, &arguments, nullptr, &run_error);
  self->capabilities.has_reservation |= sonde_context_memory(context) > 0;
  self->capabilities.has_unreported_error |=
      records_capabilities && status == SONDE_GUEST_ERROR && !self->capabilities.has_raise;
  sonde_context_delete(context);
  if (status != SONDE_OK) fprintf(outcome, "\n%s", sonde_error_message(&run_error));
  if (status == SONDE_SYNTAX_ERROR) {
    status = sonde_error_set(error, status, "syntax error in sample: %s",
                             sonde_error_message(&run_error));
  }
  sonde_error_clear(&run_error);
  return status == SONDE_SYNTAX_ERROR ? status : SONDE_OK;
}

static sonde_status run_sample(checker *self, sonde_source *sample, const char *tier,
                               size_t option_index, transcript *out, sonde_error *error) {
  sonde_engine_config config = {
      .languages = (const sonde_language *[]){self->language, nullptr},
      .tools = sonde_standard_tools,
      .options = (const char *[]){"--instrument.verify", "--compiler.log", tier,
                                  tool_options[option_index], nullptr},
      .ignores_environment = true,
      .in = fopen("/dev/null", "re"),
      .out = open_memstream(&out->outcome, &out->outcome_size),
      .err = open_memstream(&out->messages, &out->messages_size),
  };
  sonde_engine *engine = nullptr;
  sonde_status status =
      config.in && config.out && config.err
          ? sonde_engine_new(&config, &engine, error)
          : sonde_error_set(error, SONDE_NO_MEMORY, "out of memory opening the sample's streams");
  if (status == SONDE_OK)
    status = run_sample_in_engine(self, engine, sample, option_index == CAPABILITY_RUN, error);
  sonde_engine_delete(engine);

  FILE *streams[] = {config.in, config.out, config.err};
  for (size_t i = 0; i < sizeof streams / sizeof(FILE *); i++) {
    if (streams[i] && fclose(streams[i]) != 0 && status == SONDE_OK) {
      status =
          sonde_error_set(error, SONDE_NO_MEMORY, "out of memory capturing the sample's output");
    }
  }
  return status;
}

static void report_fault(checker *self, sonde_source *sample, const char *tier, size_t option_index,
                         const char *diagnostic) {
  const char *attached =
      option_index == CAPABILITY_RUN ? "a listener on every node" : tool_options[option_index];
  fprintf(self->out, "fault: %s, with %s%s%s: %.*s\n", sonde_source_describe(sample)->name, tier,
          attached ? " and " : "", attached ? attached : "", (int)strcspn(diagnostic, "\n"),
          diagnostic);
  self->faults++;
}

// Returns the first line of `text` that starts with `prefix`, or nullptr.
static const char *find_line(const char *text, const char *prefix) {
  for (const char *match = strstr(text, prefix); match; match = strstr(match + 1, prefix)) {
    if (match == text || match[-1] == '\n') return match;
  }
  return nullptr;
}

// Returns a verifier or compiler diagnostic from `self`, or a message if its outcome differs from
// `baseline`. Otherwise returns nullptr.
static const char *find_diagnostic(const transcript *self, const transcript *baseline) {
  static const char *const prefixes[] = {"sonde: verify: ", "failed ", "bailout "};
  for (size_t i = 0; i < sizeof prefixes / sizeof prefixes[0]; i++) {
    const char *line = find_line(self->messages, prefixes[i]);
    if (line) return line;
  }
  bool is_same = self->outcome_size == baseline->outcome_size &&
                 memcmp(self->outcome, baseline->outcome, baseline->outcome_size) == 0;
  return is_same ? nullptr : "the output differs from the uninstrumented interpreter's";
}

static void transcript_clear(transcript *self) {
  free(self->outcome);
  free(self->messages);
}

// Stops at the sample's first fault, because later runs would usually report the same fault.
static sonde_status check_sample(checker *self, sonde_source *sample, sonde_error *error) {
  transcript baseline = {};
  sonde_status status = run_sample(self, sample, tiers[0], 0, &baseline, error);
  uint64_t interpreted_digest = 0;
  const char *diagnostic = nullptr;
  for (size_t i = 0;
       status == SONDE_OK && !diagnostic && i < 2 * sizeof tool_options / sizeof *tool_options;
       i++) {
    size_t option_index = i / 2, tier = i % 2;
    transcript current = {};
    status = run_sample(self, sample, tiers[tier], option_index, &current, error);
    if (status == SONDE_OK) {
      self->capabilities.has_compiled_code |= find_line(current.messages, "compiled ") != nullptr;
      diagnostic = find_diagnostic(&current, &baseline);
      if (option_index == CAPABILITY_RUN && tier == 0)
        interpreted_digest = self->capabilities.digest;
      if (option_index == CAPABILITY_RUN && !diagnostic &&
          self->capabilities.digest != interpreted_digest) {
        diagnostic = "the event sequence differs from the interpreter's";
      }
      if (diagnostic) report_fault(self, sample, tiers[tier], option_index, diagnostic);
    }
    transcript_clear(&current);
  }
  transcript_clear(&baseline);
  return status;
}

sonde_status sonde_check_language(const sonde_language *language, const char *const *paths,
                                  FILE *out, sonde_conformance *result, sonde_error *error) {
  checker self = {.language = language, .out = out};
  for (; *paths; paths++) {
    sonde_source *sample;
    sonde_status status = sonde_source_read(*paths, &sample, error);
    if (status != SONDE_OK) return status;
    status = check_sample(&self, sample, error);
    sonde_source_release(sample);
    if (status != SONDE_OK) return status;
  }
  *result = (sonde_conformance){self.faults,
                                sonde__capabilities_report(&self.capabilities, language, out)};
  return SONDE_OK;
}
