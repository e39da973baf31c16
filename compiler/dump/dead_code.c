// Verifies that an IR graph has no dead nodes. A node is live if it is reachable from the start
// node through successor and input edges. Every node with a side effect is on the successor chain,
// so unreachable nodes are dead.
#include "compiler/dump/dumper.h"
#include <stdlib.h>
#include <string.h>

// Sets `is_live` for each node that is reachable from node 0. `stack` is scratch space for
// `graph->node_count` indices.
static void mark_live_nodes(const sonde_graph *graph, bool *is_live, uint32_t *stack) {
  size_t count = 0;
  stack[count++] = 0;
  is_live[0] = true;
  while (count > 0) {
    const sonde_graph_node *node = &graph->nodes[stack[--count]];
    for (uint32_t i = 0; i < node->edge_count; i++) {
      uint32_t next = node->edges[i].node;
      if (!is_live[next]) stack[count++] = next;
      is_live[next] = true;
    }
  }
}

static sonde_status report_dead_nodes(const sonde_graph *graph, const bool *is_live,
                                      sonde_error *error) {
  char list[200] = "";
  uint32_t count = 0;
  for (uint32_t i = 0; i < graph->node_count; i++) {
    if (is_live[i] || strcmp(graph->nodes[i].kind, "parameter") == 0) continue;
    size_t length = strlen(list);
    (void)snprintf(list + length, sizeof list - length, " %u|%s", i, graph->nodes[i].kind);
    count++;
  }
  if (count == 0) return SONDE_OK;
  return sonde_error_set(error, SONDE_BAD_STATE, "%u dead nodes remain:%s", count, list);
}

sonde_status sonde__verify_no_dead_code(const sonde_graph *graph, sonde_error *error) {
  if (!graph->is_clean || graph->node_count == 0) return SONDE_OK;
  bool *is_live = calloc(graph->node_count, sizeof *is_live);
  uint32_t *stack = calloc(graph->node_count, sizeof *stack);
  if (is_live && stack) mark_live_nodes(graph, is_live, stack);
  sonde_status status =
      is_live && stack ? report_dead_nodes(graph, is_live, error)
                       : sonde_error_set(error, SONDE_NO_MEMORY, "out of memory verifying the IR");
  free(is_live);
  free(stack);
  return status;
}
