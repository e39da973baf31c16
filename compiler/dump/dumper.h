// Dispatches graphs to the dump and verify handlers that the options and the embedder configure.
// One thread at a time may dump or verify.
#ifndef SONDE_COMPILER_DUMP_DUMPER_H
#define SONDE_COMPILER_DUMP_DUMPER_H

#include "compiler/dump/igv_client.h"
#include "compiler/jit.h"
#include "compiler/protocol.h"

static constexpr size_t SONDE__FORMAT_COUNT = 5;

typedef struct sonde__dumper {
  const sonde__tier_settings *settings;
  bool is_format_selected[SONDE__FORMAT_COUNT];
  uint32_t graph_types; // bit mask of the sonde_graph_type values that --dump.graphs selects
  sonde__igv_client viewer;
  bool has_viewer; // --dump.viewer is set, and no send has failed
  bool has_directory_error;
  uint32_t serial;
  bool has_reported_dead_code;
} sonde__dumper;

// Validates and borrows `settings`. The dumper requires no cleanup.
sonde_status sonde__dumper_init(sonde__dumper *self, const sonde__tier_settings *settings,
                                sonde_error *error);

// sonde__dumper_matches_root returns whether dumping is enabled for `root_name`, or for any root if
// `root_name` is nullptr. sonde__dumper_has_verifiers returns whether any verify handler is
// enabled. Both functions are callable from any thread.
bool sonde__dumper_matches_root(const sonde__dumper *self, const char *root_name);
bool sonde__dumper_has_verifiers(const sonde__dumper *self);

// Passes `dump` to each handler. Handler errors are printed and do not fail the compilation.
void sonde__dumper_dispatch(sonde__dumper *self, const sonde__dump *dump);

// Writes `dump` to `directory` in every format.
void sonde__dump_save_all_formats(const sonde__dump *dump, const char *directory, FILE *messages);

// Passes the IR of each phase to the verify handlers, and returns the first error. `phase` receives
// the title of the failing graph.
sonde_status sonde__dumper_verify(sonde__dumper *self, const sonde__dump *dump,
                                  sonde__file_name *phase, sonde_error *error);

// The built-in verify handler. Returns an error if `graph->is_clean` is set and the graph has dead
// nodes.
sonde_status sonde__verify_no_dead_code(const sonde_graph *graph, sonde_error *error);

#endif
