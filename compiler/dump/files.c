#include "compiler/dump/files.h"
#include "compiler/dump/graph_encoder.h"
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sonde/helper_thread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

sonde__file_name sonde__sanitize_file_name(const char *string) {
  static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
  sonde__file_name name = {};
  size_t length = 0;
  for (; *string && length + 1 < sizeof name.text; string++) {
    if (strchr(allowed, *string)) {
      name.text[length++] = *string;
    } else if (length > 0 && name.text[length - 1] != '-') {
      name.text[length++] = '-';
    }
  }
  if (length > 0 && name.text[length - 1] == '-') name.text[length - 1] = '\0';
  return name;
}

static bool make_directory(const char *path) {
  struct stat status;
  if (mkdir(path, 0777) == 0) return true;
  if (errno != EEXIST || stat(path, &status) != 0) return false;
  errno = ENOTDIR;
  return S_ISDIR(status.st_mode);
}

bool sonde__create_directories(const char *path) {
  if (make_directory(path)) return true;
  char *copy = errno == ENOENT ? strdup(path) : nullptr;
  const char *parent = copy ? dirname(copy) : path;
  bool has_parent = strcmp(parent, path) != 0 && sonde__create_directories(parent);
  free(copy);
  return has_parent && make_directory(path);
}

FILE *sonde__create_file(const char *path) {
  return sonde_open_private_file(path, O_WRONLY | O_CREAT | O_EXCL, 0666);
}

bool sonde__dump_decode(const sonde__dump *dump, const sonde_dump_handler *handler) {
  if (handler->open_group) handler->open_group(handler->data, dump->name);
  bool succeeded = sonde__decode_graphs(dump->trees, dump->trees_size, handler) &&
                   sonde__decode_graphs(dump->phases, dump->phases_size, handler);
  if (handler->close_group) handler->close_group(handler->data);
  return succeeded;
}

// Adapts a sonde__dump_format to the sonde_dump_handler interface.
typedef struct format_writer {
  const sonde__dump_format *format;
  sonde__dump_document document;
  const char *directory; // set if each graph is a separate file
  sonde__file_name group;
  uint32_t depth;
  int error_number; // an errno value, or 0
} format_writer;

static void on_open_group(void *data, const char *name) {
  format_writer *self = data;
  self->group = sonde__sanitize_file_name(name);
  self->depth++;
  if (self->format->open_group) self->format->open_group(&self->document, name);
}

static void on_close_group(void *data) {
  format_writer *self = data;
  self->depth--;
  if (self->format->close_group) self->format->close_group(&self->document);
}

// Closes an output file. Returns 0, or the errno value of a failed write or close.
static int close_file(FILE *file) {
  int error_number = ferror(file) ? errno : 0;
  return fclose(file) != 0 ? errno : error_number;
}

static void write_graph_file(format_writer *self, const sonde_graph *graph) {
  bool is_callee = self->depth > 1;
  char *path;
  if (asprintf(&path, "%s/%03u-%s%s%s%s", self->directory, self->document.graph_count,
               sonde__sanitize_file_name(graph->title).text, is_callee ? "-of-" : "",
               is_callee ? self->group.text : "", self->format->extension) < 0) {
    self->error_number = ENOMEM;
    return;
  }
  FILE *file = self->document.out = sonde__create_file(path);
  if (file) self->format->write(&self->document, graph);
  int error_number = file ? close_file(file) : errno;
  if (error_number) self->error_number = error_number;
  free(path);
}

static void on_graph_decoded(void *data, const sonde_graph *graph) {
  format_writer *self = data;
  if (!(self->document.types & 1U << graph->type)) return;
  if (self->directory) {
    write_graph_file(self, graph);
  } else {
    self->format->write(&self->document, graph);
  }
  self->document.graph_count++;
}

static bool write_document(format_writer *self, const sonde__dump *dump, uint32_t types) {
  self->document.name = dump->name;
  self->document.types = self->format->types & types;
  if (self->format->begin) self->format->begin(&self->document);
  sonde_dump_handler handler = {on_open_group, on_graph_decoded, on_close_group, self};
  if (!sonde__dump_decode(dump, &handler) || self->document.has_failed) self->error_number = ENOMEM;
  if (self->format->end) self->format->end(&self->document);
  if (self->error_number) errno = self->error_number;
  return self->error_number == 0;
}

bool sonde__dump_write(const sonde__dump *dump, const sonde__dump_format *format, uint32_t types,
                       FILE *out) {
  return write_document(&(format_writer){.format = format, .document.out = out}, dump, types) &&
         !ferror(out);
}

// Writes `dump` to a new file or directory at `path`. Returns 0 on success, or an errno value,
// which is EEXIST if `path` already exists.
static int save_dump_to_path(const sonde__dump *dump, const sonde__dump_format *format,
                             uint32_t types, const char *path) {
  if (format->directory_extension) {
    bool is_saved =
        mkdir(path, 0777) == 0 &&
        write_document(&(format_writer){.format = format, .directory = path}, dump, types);
    return is_saved ? 0 : errno;
  }
  FILE *file = sonde__create_file(path);
  if (!file) return errno;
  int error_number = sonde__dump_write(dump, format, types, file) ? 0 : errno;
  int close_error = close_file(file);
  return error_number ? error_number : close_error;
}

void sonde__dump_save(const sonde__dump *dump, const sonde__dump_format *format, uint32_t types,
                      const char *directory, uint32_t *serial, FILE *messages) {
  const char *extension = format->directory_extension;
  char *path = nullptr;
  int error_number = EEXIST;
  for (; error_number == EEXIST; *serial += error_number == EEXIST) {
    free(path);
    if (asprintf(&path, "%s/%04u-%s%s", directory, *serial,
                 sonde__sanitize_file_name(dump->name).text,
                 extension ? extension : format->extension) < 0) {
      fprintf(messages, "sonde: out of memory dumping %s\n", dump->name);
      return;
    }
    error_number = save_dump_to_path(dump, format, types, path);
  }
  if (error_number) {
    fprintf(messages, "sonde: cannot write %s: %s\n", path, strerror(error_number));
  } else {
    fprintf(messages, "sonde: dumped %s to %s\n", dump->name, path);
  }
  free(path);
}
