// A validating parser for the subset of the C1Visualizer format that Sonde writes.
#include "tests/compiler/support.h"
#include <stdlib.h>

constexpr long MAX_BLOCKS = 512;

typedef struct reader {
  const char *cursor;
  // For each edge: its occurrences in successor lists minus those in predecessor lists.
  int edge_count_differences[MAX_BLOCKS][MAX_BLOCKS];
} reader;

// If the next line starts with `keyword`, consumes it and returns the remainder; otherwise returns
// nullptr.
static const char *accept_line(reader *self, const char *keyword) {
  const char *line = self->cursor + strspn(self->cursor, " ");
  if (strncmp(line, keyword, strlen(keyword)) != 0) return nullptr;
  const char *rest = line + strlen(keyword);
  int length = (int)strcspn(rest, "\n");
  cr_assert(rest[length] == '\n');
  self->cursor = rest + length + 1;
  return format_string("%.*s", length, rest);
}

static const char *expect_line(reader *self, const char *keyword) {
  const char *rest = accept_line(self, keyword);
  cr_assert(rest, "expected %s at: %.60s", keyword, self->cursor);
  return rest;
}

static const char *expect_string(reader *self, const char *keyword) {
  const char *rest = expect_line(self, keyword);
  size_t length = strlen(rest);
  cr_assert(strncmp(rest, " \"", 2) == 0 && strchr(rest + 2, '"') == rest + length - 1, "%s", rest);
  return format_string("%.*s", (int)length - 3, rest + 2);
}

static void read_edges(reader *self, const char *keyword, long block, bool are_successors) {
  for (const char *cursor = strchr(expect_line(self, keyword), 'B'); cursor;
       cursor = strchr(cursor + 1, 'B')) {
    long other = strtol(cursor + 1, nullptr, 10);
    cr_assert(other < MAX_BLOCKS);
    if (are_successors) {
      self->edge_count_differences[block][other]++;
    } else {
      self->edge_count_differences[other][block]--;
    }
  }
}

static void read_block(reader *self, long block) {
  cr_assert(block < MAX_BLOCKS);
  const char *name = expect_string(self, "name");
  assert_string_equal(name, format_string("B%ld", block));
  expect_line(self, "from_bci");
  expect_line(self, "to_bci");
  read_edges(self, "predecessors", block, false);
  read_edges(self, "successors", block, true);
  expect_line(self, "xhandlers");
  expect_line(self, "flags");
  expect_line(self, "begin_IR");
  const char *column = accept_line(self, "HIR") ? "tid" : "nr";
  if (strcmp(column, "nr") == 0) expect_line(self, "LIR");
  do {
    const char *instruction = expect_line(self, column);
    assert_count(instruction, "<|@", 3);
    assert_contains(instruction, "<|@ instruction ");
  } while (!accept_line(self, "end_IR"));
  expect_line(self, "end_block");
}

const char *read_cfg_file(const char *path) {
  static reader self;
  self.cursor = file_read(path);
  for (const char *character = self.cursor; *character; character++) {
    cr_assert(*character == '\n' || (*character >= ' ' && *character <= '~'), "unexpected byte %d",
              *character);
  }
  expect_line(&self, "begin_compilation");
  const char *outline = format_string("(%s", expect_string(&self, "name"));
  expect_string(&self, "method");
  expect_line(&self, "date");
  expect_line(&self, "end_compilation");
  while (accept_line(&self, "begin_cfg")) {
    outline = format_string("%s [%s]", outline, expect_string(&self, "name"));
    long count = 0;
    while (accept_line(&self, "begin_block")) read_block(&self, count++);
    expect_line(&self, "end_cfg");
    cr_assert(count > 0);
    for (long i = 0; i < count * MAX_BLOCKS; i++) {
      if (self.edge_count_differences[i / MAX_BLOCKS][i % MAX_BLOCKS] != 0)
        cr_assert_fail("successor and predecessor lists are inconsistent");
    }
  }
  assert_string_equal(self.cursor, "");
  return format_string("%s)", outline);
}
