// Writes the C1Visualizer format: the IR blocks after each phase, and the machine code.
#include "compiler/dump/format.h"
#include <stdlib.h>
#include <time.h>

// Writes `string` with unsupported characters replaced by '?'. The C1Visualizer format has no
// string escapes, is decoded as Latin-1, and ends each column with "<|@".
static void write_sanitized_string(FILE *out, const char *string) {
  for (; *string; string++) {
    bool is_allowed = *string >= ' ' && *string <= '~' && *string != '"' && *string != '|';
    fputc(is_allowed ? *string : '?', out);
  }
}

static void write_field(FILE *out, const char *name, const char *string) {
  fprintf(out, "  %s \"", name);
  write_sanitized_string(out, string);
  fputs("\"\n", out);
}

static void write_instructions(FILE *out, const sonde_graph *graph, const sonde_block *block) {
  bool is_code = graph->type == SONDE_GRAPH_CODE;
  fprintf(out, "    begin_IR\n      %s\n", is_code ? "LIR" : "HIR");
  for (uint32_t i = block->first; i < block->first + block->count; i++) {
    const sonde_graph_node *node = &graph->nodes[i];
    fprintf(out, "      %s%u <|@ instruction ", is_code ? "nr " : "tid v", i);
    write_sanitized_string(out, node->label);
    for (uint32_t j = 0; j < sonde__count_inputs(node); j++) {
      fprintf(out, " v%u", node->edges[j].node);
    }
    fputs(" <|@ <|@\n", out);
  }
  fputs("    end_IR\n", out);
}

// An element of a block's linked list of predecessors.
typedef struct predecessor {
  uint32_t block_index;
  const struct predecessor *next;
} predecessor;

static void write_block(FILE *out, const sonde_graph *graph, uint32_t index,
                        const predecessor *predecessors) {
  const sonde_block *block = &graph->blocks[index];
  fprintf(out, "  begin_block\n    name \"B%u\"\n    from_bci -1\n    to_bci -1\n", index);
  fputs("    predecessors", out);
  for (; predecessors; predecessors = predecessors->next)
    fprintf(out, " \"B%u\"", predecessors->block_index);
  fputs("\n    successors", out);
  for (uint32_t i = 0; i < block->successor_count; i++) {
    fprintf(out, " \"B%u\"", block->successors[i]);
  }
  fputs("\n    xhandlers\n    flags\n", out);
  write_instructions(out, graph, block);
  fputs("  end_block\n", out);
}

static void write_graph(sonde__dump_document *document, const sonde_graph *graph) {
  size_t edge_count = 0;
  for (uint32_t i = 0; i < graph->block_count; i++) edge_count += graph->blocks[i].successor_count;
  predecessor *predecessors = calloc(edge_count + 1, sizeof *predecessors);
  const predecessor **lists = calloc(graph->block_count + 1, sizeof(void *));
  if (predecessors && lists) {
    for (uint32_t i = graph->block_count; i-- > 0;) {
      for (uint32_t j = 0; j < graph->blocks[i].successor_count; j++) {
        const predecessor **list = &lists[graph->blocks[i].successors[j]];
        predecessors[--edge_count] = (predecessor){i, *list};
        *list = &predecessors[edge_count];
      }
    }
    fputs("begin_cfg\n", document->out);
    write_field(document->out, "name", graph->title);
    for (uint32_t i = 0; i < graph->block_count; i++)
      write_block(document->out, graph, i, lists[i]);
    fputs("end_cfg\n", document->out);
  }
  document->has_failed |= !predecessors || !lists;
  free(predecessors);
  free(lists);
}

static void begin_document(sonde__dump_document *document) {
  fputs("begin_compilation\n", document->out);
  write_field(document->out, "name", document->name);
  write_field(document->out, "method", document->name);
  fprintf(document->out, "  date %lld000\nend_compilation\n", (long long)time(nullptr));
}

const sonde__dump_format sonde__cfg_format = {
    .name = "cfg",
    .extension = ".cfg",
    .types = SONDE__GRAPH_MASK_IR | SONDE__GRAPH_MASK_CODE,
    .begin = begin_document,
    .write = write_graph,
};
