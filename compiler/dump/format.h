// The interface of dump file formats. Write errors are recorded in the stream's error indicator.
#ifndef SONDE_COMPILER_DUMP_FORMAT_H
#define SONDE_COMPILER_DUMP_FORMAT_H

#include <sonde/graph.h>
#include <stdio.h>

// The state of the document being written.
typedef struct sonde__dump_document {
  FILE *out;
  const char *name; // the compilation unit's description
  uint32_t graph_count;
  uint32_t types;  // bit mask of the sonde_graph_type values to write
  bool has_failed; // set on allocation failure
} sonde__dump_document;

// A dump file format. All callbacks except `write` are optional.
typedef struct sonde__dump_format {
  const char *name, *extension;
  // If set, each compilation is saved as a directory with this extension, which contains one
  // document per graph.
  const char *directory_extension;
  uint32_t types;
  bool supports_viewer;

  void (*begin)(sonde__dump_document *document);
  void (*open_group)(sonde__dump_document *document, const char *name);
  void (*write)(sonde__dump_document *document, const sonde_graph *graph);
  void (*close_group)(sonde__dump_document *document);
  void (*end)(sonde__dump_document *document);
} sonde__dump_format;

enum {
  SONDE__GRAPH_MASK_IR = 1 << SONDE_GRAPH_IR,
  SONDE__GRAPH_MASK_CODE = 1 << SONDE_GRAPH_CODE,
  SONDE__GRAPH_MASK_DEFAULT = 1 << SONDE_GRAPH_TREE | 1 << SONDE_GRAPH_CALLS | SONDE__GRAPH_MASK_IR,
};

extern const sonde__dump_format sonde__bgv_format, sonde__xml_format, sonde__cfg_format,
    sonde__text_format, sonde__dot_format;

// Writes IR node `index` as one line without a newline, using `write_string` for labels. Returns
// false and writes nothing for a constant or a block's begin node.
bool sonde__write_instruction(FILE *out, const sonde_graph *graph, uint32_t index,
                              void (*write_string)(FILE *out, const char *text));

// Returns the number of input edges of `node`, which precede its successor edges.
static inline uint32_t sonde__count_inputs(const sonde_graph_node *node) {
  uint32_t count = 0;
  while (count < node->edge_count && node->edges[count].is_input) count++;
  return count;
}

#endif
