// The interned functions and source files that a profile refers to.
#ifndef SONDE_PROFILE_FUNCTIONS_H
#define SONDE_PROFILE_FUNCTIONS_H

#include "recording.h"
#include <sonde/array.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

// A guest function, a native function, or a marker such as a thread or a type. Only guest functions
// have a nonzero `line`.
typedef struct sonde__function {
  uint32_t index;
  bool is_excluded; // excluded by the tool's source filter
  const char *name, *file;
  uint32_t line, column;
  bool shares_label; // another function has the same name, file and line
  UT_hash_handle hh, by_label;
  char key[]; // the concatenated name, file, line and column
} sonde__function;

typedef struct sonde__file {
  uint64_t digest; // hash of the source text at the first load
  UT_hash_handle hh;
  char path[];
} sonde__file;

typedef struct sonde__cached_function {
  uint64_t root_number;
  const sonde__function *function; // nullptr if the cache entry is empty
} sonde__cached_function;

// The interned functions and files of one profile. Initialize with {}.
typedef struct sonde__function_table {
  sonde__function *by_key; // iterates in index order
  sonde__function *labels; // the first function with each label
  sonde__file *files;
  SONDE_ARRAY(sonde__cached_function) by_root; // a direct-mapped cache
} sonde__function_table;

// The three functions below return the existing sonde__function or insert a new one, and return
// nullptr on allocation failure. sonde__intern_named_function is for native functions and markers.
sonde__function *sonde__intern_function(sonde__function_table *self, const char *name,
                                        const char *file, sonde_position position);
const sonde__function *sonde__intern_named_function(sonde__function_table *self, const char *name);
const sonde__function *sonde__intern_root_function(sonde__function_table *self,
                                                   const sonde__source_filter *source_filter,
                                                   const sonde_root *root);

// sonde__file_find returns nullptr if `path` is absent. sonde__file_add returns false on allocation
// failure.
const sonde__file *sonde__file_find(const sonde__function_table *self, const char *path);
[[nodiscard]] bool sonde__file_add(sonde__function_table *self, const char *path, uint64_t digest);

void sonde__function_table_clear(sonde__function_table *self);

// Writes "name (file:line)", passing guest strings through `write`. Appends the column if that is
// needed to make the label unique.
void sonde__function_write_label(const sonde__function *self, const sonde__report_context *report,
                                 void (*write)(const char *text, FILE *out));

// Frees a uthash table and its items, whose hash handle is named `hh`.
#define SONDE__CLEAR_TABLE(table)                 \
  do {                                            \
    typeof(table) item = (table);                 \
    HASH_CLEAR(hh, table);                        \
    for (typeof(table) next; item; item = next) { \
      next = item->hh.next;                       \
      free(item);                                 \
    }                                             \
  } while (0)

#endif
