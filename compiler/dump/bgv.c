// Writes the Ideal Graph Visualizer's binary format (BGV) version 7.0, which seafoam also reads.
//
// Integers are big-endian. Strings and classes are stored in a constant pool: the first use defines
// an entry, and later uses reference its ID. Redefining an ID replaces its entry, so the pool is
// cleared for each graph and whenever it is full.
#include "compiler/dump/format.h"
#include <stdlib.h>
#include <string.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

enum { OPEN_GROUP, GRAPH, CLOSE_GROUP };
enum { POOL_NEW, POOL_STRING, POOL_ENUM, POOL_CLASS, POOL_NULL = 5, POOL_NODE_CLASS };
enum { VALUE_IN_POOL = 0, PLAIN_CLASS = 0, ENUM_CLASS = 1 };
constexpr uint16_t POOL_SIZE = 8000;
// BGV readers parse a node's edge count as a signed 16-bit integer.
constexpr uint32_t MAX_EDGES = 32767;

typedef struct pool_entry {
  uint16_t id;
  UT_hash_handle hh;
  char key[]; // the kind byte, followed by the identifying bytes
} pool_entry;

typedef struct writer {
  FILE *out;
  pool_entry *pool;
  uint16_t next_id;
} writer;

static void write_uint16(const writer *self, uint32_t number) {
  fputc((int)(number >> 8 & 0xFF), self->out);
  fputc((int)(number & 0xFF), self->out);
}

static void write_uint32(const writer *self, uint32_t number) {
  write_uint16(self, number >> 16);
  write_uint16(self, number);
}

static void write_raw_string(const writer *self, const char *string) {
  write_uint32(self, (uint32_t)strlen(string));
  fputs(string, self->out);
}

static void clear_pool(writer *self) {
  pool_entry *entry = self->pool;
  HASH_CLEAR(hh, self->pool);
  while (entry) {
    pool_entry *next = entry->hh.next;
    free(entry);
    entry = next;
  }
  self->next_id = 0;
}

// Writes a pool reference. Returns true if the entry is new, in which case the caller writes its
// definition. If `key` is nullptr or allocation fails, the entry is redefined on every use.
static bool write_pool_reference(writer *self, int kind, const char *key, size_t size) {
  pool_entry *entry = key ? malloc(sizeof *entry + size + 1) : nullptr, *existing = nullptr;
  if (entry) {
    entry->key[0] = (char)kind;
    memcpy(entry->key + 1, key, size);
    HASH_FIND(hh, self->pool, entry->key, size + 1, existing);
  }
  if (existing) {
    free(entry);
    fputc(kind, self->out);
    write_uint16(self, existing->id);
    return false;
  }
  fputc(POOL_NEW, self->out);
  write_uint16(self, self->next_id);
  fputc(kind, self->out);
  if (entry) {
    entry->id = self->next_id;
    HASH_ADD_KEYPTR(hh, self->pool, entry->key, size + 1, entry);
    if (!entry->hh.tbl) free(entry);
  }
  self->next_id++;
  return true;
}

static void write_pooled_string(writer *self, const char *string) {
  if (write_pool_reference(self, POOL_STRING, string, strlen(string)))
    write_raw_string(self, string);
}

static void write_property(writer *self, const char *name, const char *value) {
  write_pooled_string(self, name);
  fputc(VALUE_IN_POOL, self->out);
  write_pooled_string(self, value);
}

// IGV requires an enum constant as the type of each input.
static void write_input_type(writer *self) {
  if (!write_pool_reference(self, POOL_ENUM, "", 0)) return;
  write_pool_reference(self, POOL_CLASS, nullptr, 0);
  write_raw_string(self, "InputType");
  fputc(ENUM_CLASS, self->out);
  write_uint32(self, 1);
  write_pooled_string(self, "Value");
  write_uint32(self, 0);
}

// Calls write_pool_reference for the class of `node`, and returns whether the entry is new. A node
// class includes its edge names, so one node kind may require several classes.
static bool write_class_reference(writer *self, const sonde_graph_node *node, uint32_t edge_count) {
  char *key = nullptr;
  size_t size = 0;
  FILE *names = open_memstream(&key, &size);
  if (!names) return write_pool_reference(self, POOL_NODE_CLASS, nullptr, 0);
  fputs(node->kind, names);
  for (uint32_t i = 0; i < edge_count; i++) {
    fprintf(names, "\n%d%s", node->edges[i].is_input, node->edges[i].name);
  }
  bool succeeded = !ferror(names);
  succeeded &= fclose(names) == 0;
  bool is_new = write_pool_reference(self, POOL_NODE_CLASS, succeeded ? key : nullptr, size);
  free(key);
  return is_new;
}

static void write_node_class(writer *self, const sonde_graph_node *node, uint32_t edge_count) {
  if (!write_class_reference(self, node, edge_count)) return;
  if (write_pool_reference(self, POOL_CLASS, node->kind, strlen(node->kind))) {
    write_raw_string(self, node->kind);
    fputc(PLAIN_CLASS, self->out);
  }
  write_raw_string(self, "{p#label}");
  uint32_t input_count = sonde__count_inputs(node);
  if (input_count > edge_count) input_count = edge_count;
  write_uint16(self, input_count);
  for (uint32_t i = 0; i <= edge_count; i++) {
    if (i == input_count) write_uint16(self, edge_count - input_count);
    if (i == edge_count) break;
    fputc(false, self->out); // not an edge list
    write_pooled_string(self, node->edges[i].name);
    if (i < input_count) write_input_type(self);
  }
}

static void write_node(writer *self, const sonde_graph_node *node, uint32_t id, bool has_parent) {
  if (self->next_id > POOL_SIZE) clear_pool(self);
  uint32_t edge_count = node->edge_count < MAX_EDGES ? node->edge_count : MAX_EDGES;
  write_uint32(self, id);
  write_node_class(self, node, edge_count);
  fputc(has_parent, self->out);
  write_uint16(self, node->property_count + 1 + (edge_count < node->edge_count));
  write_property(self, "label", node->label);
  if (edge_count < node->edge_count) write_property(self, "edges", "too many to show all");
  for (uint32_t i = 0; i < node->property_count; i++) {
    write_property(self, node->properties[i].name, node->properties[i].value);
  }
  for (uint32_t i = 0; i < edge_count; i++) write_uint32(self, node->edges[i].node);
}

static void write_blocks(const writer *self, const sonde_graph *graph) {
  write_uint32(self, graph->block_count);
  for (uint32_t i = 0; i < graph->block_count; i++) {
    const sonde_block *block = &graph->blocks[i];
    write_uint32(self, i);
    write_uint32(self, block->count);
    for (uint32_t j = 0; j < block->count; j++) write_uint32(self, block->first + j);
    write_uint32(self, block->successor_count);
    for (uint32_t j = 0; j < block->successor_count; j++) write_uint32(self, block->successors[j]);
  }
}

static void write_graph(sonde__dump_document *document, const sonde_graph *graph) {
  bool *has_parent = calloc(graph->node_count + 1, sizeof *has_parent);
  if (!has_parent) {
    document->has_failed = true;
    return;
  }
  for (const sonde_graph_node *node = graph->nodes; node < graph->nodes + graph->node_count;
       node++) {
    for (uint32_t i = sonde__count_inputs(node); i < node->edge_count; i++) {
      has_parent[node->edges[i].node] = true;
    }
  }

  writer self = {.out = document->out};
  fputc(GRAPH, self.out);
  write_uint32(&self, document->graph_count);
  write_raw_string(&self, "%s"); // the title is a format string
  write_uint32(&self, 1);
  fputc(VALUE_IN_POOL, self.out);
  write_pooled_string(&self, graph->title);

  // IGV recognizes an IR graph by the substring "StructuredGraph" in its `graph` property, and
  // seafoam by the substring "GraalCompiler".
  write_uint16(&self, graph->type == SONDE_GRAPH_IR);
  if (graph->type == SONDE_GRAPH_IR) {
    write_property(&self, "graph", "StructuredGraph, drawn as for GraalCompiler");
  }
  write_uint32(&self, graph->node_count);
  for (uint32_t i = 0; i < graph->node_count; i++) {
    write_node(&self, &graph->nodes[i], i, has_parent[i]);
  }
  write_blocks(&self, graph);
  clear_pool(&self);
  free(has_parent);
}

static void begin_document(sonde__dump_document *document) {
  fwrite("BIGV\7\0", 1, 6, document->out);
}

static void open_group(sonde__dump_document *document, const char *name) {
  writer self = {.out = document->out};
  fputc(OPEN_GROUP, self.out);
  write_pooled_string(&self, name);
  write_pooled_string(&self, name);
  fputc(POOL_NULL, self.out); // no method
  write_uint32(&self, 0);     // bytecode index
  write_uint16(&self, 0);     // property count
  clear_pool(&self);
}

static void close_group(sonde__dump_document *document) {
  fputc(CLOSE_GROUP, document->out);
}

const sonde__dump_format sonde__bgv_format = {
    .name = "bgv",
    .extension = ".bgv",
    .types = SONDE__GRAPH_MASK_DEFAULT,
    .supports_viewer = true,
    .begin = begin_document,
    .open_group = open_group,
    .write = write_graph,
    .close_group = close_group,
};
