// A complete tool: lists the statements that ran at least --hotlines.least times, in any language.
#include <inttypes.h>
#include <sonde/tool.h>

typedef struct hotlines {
  uint32_t min_count;
  FILE *out;
  sonde_binding *counter;
} hotlines;

static void print_site_if_hot(void *data, const sonde_site *site, uint64_t count) {
  const hotlines *self = data;
  if (count < self->min_count) return;
  fprintf(self->out, "%s:%u ran %" PRIu64 " times\n",
          sonde_source_describe(site->section.source)->name,
          sonde_section_first(site->section).line, count);
}

static sonde_status create_tool(void *data, sonde_engine *engine, sonde_instrumenter *instrumenter,
                                sonde_error *error) {
  hotlines *self = data;
  self->out = sonde_engine_output(engine, SONDE_STDERR);
  sonde_filter filter = {.tags = SONDE_TAG_STATEMENT, .skip_internal = true};
  sonde_counter counter = {.on_unload = print_site_if_hot, .data = self};
  return sonde_attach_counter(instrumenter, &filter, &counter, &self->counter, error);
}

static sonde_status finalize_tool(void *data, sonde_error *) {
  return sonde_counts_take(((hotlines *)data)->counter, print_site_if_hot, data);
}

static const sonde_option options[] = {
    {"hotlines.least", SONDE_OPTION(hotlines, min_count), .value = "N", .preset = "1000",
     .help = "list the statements that ran this often"},
    {0},
};

static const sonde_tool tool = {
    .id = "hotlines",
    .abi = SONDE_TOOL_ABI,
    .options = options,
    .data_size = sizeof(hotlines),
    .create = create_tool,
    .finalize = finalize_tool,
};
SONDE_EXPORT_TOOL(tool);
