// The HTML flame graph, with zoom and search. The tree is written as nested elements, so the
// browser computes the layout and the script only sets widths and classes.
#include "call_tree.h"
#include "report_format.h"
#include <inttypes.h>

// Nodes with at most 1/MIN_WIDTH_DIVISOR of the total are omitted.
constexpr uint64_t MIN_WIDTH_DIVISOR = 5000;

static const char style[] = {
#embed "../web/flame_graph.css" suffix(, 0)
};

static const char script[] = {
#embed "../web/flame_graph.js" suffix(, 0)
};

static void write_frame_element(const sonde__aggregate_node *node, uint64_t min_total,
                                const sonde__report_context *report) {
  FILE *out = report->out;
  bool is_guest_function = node->function && node->function->line;
  fprintf(out, "<div data-value=\"%" PRIu64 "\"><p%s>", node->total[0],
          is_guest_function ? "" : " class=\"other\"");
  if (node->function) {
    sonde__function_write_label(node->function, report, sonde_write_xml_string);
  } else {
    fputs("(all)", out);
  }
  fputs("</p>", out);
  for (const sonde__aggregate_node *child = node->first_child; child && child->total[0] > min_total;
       child = child->next_sibling) {
    write_frame_element(child, min_total, report);
  }
  fputs("</div>", out);
}

bool sonde__tree_write_html(void *results, const sonde__report_context *report) {
  const sonde__call_tree *tree = results;
  FILE *out = report->out;
  size_t count;
  sonde__aggregate_node *nodes = sonde__tree_aggregate(tree, &count);
  if (!nodes) return false;
  sonde__write_html_header(tree->schema->title, style, out);
  fputs("<input id=\"search\" type=\"search\" placeholder=\"Search; click a box to zoom\">"
        "<span id=\"found\"></span><span id=\"detail\"></span>\n<div id=\"graph\">",
        out);
  write_frame_element(nodes, nodes->total[0] / MIN_WIDTH_DIVISOR, report);
  fprintf(out, "</div>\n<script>\n%s</script>\n", script);
  sonde__write_html_footer(out);
  free(nodes);
  return true;
}
