// Writes dumps to files. Existing files are never overwritten.
#ifndef SONDE_COMPILER_DUMP_FILES_H
#define SONDE_COMPILER_DUMP_FILES_H

#include "compiler/dump/format.h"

// The graphs of one compilation.
typedef struct sonde__dump {
  const char *name;
  const char *trees, *phases; // in the format of graph_encoder.h
  size_t trees_size, phases_size;
} sonde__dump;

// Creates `path` and any missing parents. Returns false and sets errno if the directory neither
// exists nor can be created.
[[nodiscard]] bool sonde__create_directories(const char *path);

// Opens a new file for writing, in a private descriptor table. Returns nullptr and sets errno on
// failure; EEXIST if `path` exists.
[[nodiscard]] FILE *sonde__create_file(const char *path);

// Decodes `dump` and passes it to `handler` as one group. Returns false on allocation failure.
[[nodiscard]] bool sonde__dump_decode(const sonde__dump *dump, const sonde_dump_handler *handler);

// Writes `dump` to `out` in `format`, which must have one document per compilation. Only graph
// types in both `types` and `format->types` are written. Returns false and sets errno if the
// document is incomplete.
[[nodiscard]] bool sonde__dump_write(const sonde__dump *dump, const sonde__dump_format *format,
                                     uint32_t types, FILE *out);

// Saves `dump` as a new file or subdirectory in `directory`, and prints the path or the error to
// `messages`. The file name starts with `*serial`, which is incremented until the name is unused.
void sonde__dump_save(const sonde__dump *dump, const sonde__dump_format *format, uint32_t types,
                      const char *directory, uint32_t *serial, FILE *messages);

// A file name component of bounded length, without shell or path metacharacters.
typedef struct sonde__file_name {
  char text[64];
} sonde__file_name;
sonde__file_name sonde__sanitize_file_name(const char *string);

#endif
