#include "report.h"
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

static sonde_status make_write_error(const char *name, sonde_error *error) {
  sonde_status status = errno == ENOMEM ? SONDE_NO_MEMORY : SONDE_IO_ERROR;
  return sonde_error_set(error, status, "cannot write %s: %m", name);
}

// Expands %p and %% in `name`, and makes the path absolute because the guest may change the working
// directory. Returns nullptr and sets errno on failure.
static char *expand_path(const char *name, const char *directory) {
  if (name[0] != '/' && !directory) {
    errno = ENOENT;
    return nullptr;
  }
  char *path = nullptr;
  size_t length;
  FILE *out = open_memstream(&path, &length);
  if (!out) return nullptr;
  if (name[0] != '/') fprintf(out, "%s/", directory);

  for (; *name; name++) {
    if (name[0] == '%' && name[1] == 'p') {
      fprintf(out, "%d", getpid());
      name++;
    } else {
      fputc(*name, out);
      if (name[0] == '%' && name[1] == '%') name++;
    }
  }
  bool succeeded = !ferror(out);
  if (fclose(out) == 0 && succeeded) return path;
  free(path);
  return nullptr;
}

bool sonde__report_has_process_id(const char *name) {
  for (; (name = strchr(name, '%')); name += name[1] == '%' ? 2 : 1) {
    if (name[1] == 'p') return true;
  }
  return false;
}

// Returns the canonical form of the absolute `path`, whose last component need not exist. Follows a
// dangling symbolic link, so that the report replaces the link's target. Returns nullptr and sets
// errno on failure.
static char *resolve_path(const char *path) {
  char *resolved_path = realpath(path, nullptr);
  if (resolved_path || errno != ENOENT) return resolved_path;

  const char *name = strrchr(path, '/') + 1;
  char *prefix = strndup(path, (size_t)(name - path));
  char *directory = prefix ? realpath(prefix, nullptr) : nullptr;
  free(prefix);
  if (!directory) return nullptr;
  char target[PATH_MAX] = "";
  bool is_link = readlink(path, target, sizeof target - 1) > 0;
  if (is_link) name = target;
  bool has_prefix = name[0] != '/';
  if (asprintf(&resolved_path, "%s%s%s", has_prefix && directory[1] ? directory : "",
               has_prefix ? "/" : "", name) < 0) {
    resolved_path = nullptr;
  }
  free(directory);
  if (!is_link || !resolved_path) return resolved_path;
  char *target_path = resolve_path(resolved_path); // realpath fails with ELOOP on a cycle
  free(resolved_path);
  return target_path;
}

// Creates a file with a random name in the directory of `path`. Avoids mkstemp, which creates files
// with mode 0600. Returns nullptr and sets errno on failure. The caller frees `*name` in both
// cases.
static FILE *create_temporary_file(const char *path, char **name) {
  uint64_t random_suffix;
  int directory_length = (int)(strrchr(path, '/') - path);
  if (getrandom(&random_suffix, sizeof random_suffix, 0) < 0 ||
      asprintf(name, "%.*s/.sonde-%" PRIx64, directory_length, path, random_suffix) < 0) {
    *name = nullptr;
    return nullptr;
  }
  return fopen(*name, "wxe");
}

sonde_status sonde__report_prepare_path(const char *name, const char *directory, char **path,
                                        sonde_error *error) {
  *path = expand_path(name, directory);
  if (!*path) return make_write_error(name, error);

  char *resolved_path = resolve_path(*path);
  if (!resolved_path) return make_write_error(name, error);
  free(*path);
  *path = resolved_path;
  if (access(*path, W_OK) != 0 && errno != ENOENT) return make_write_error(name, error);
  struct stat old_file;
  if (stat(*path, &old_file) == 0 && !S_ISREG(old_file.st_mode))
    return sonde_error_set(error, SONDE_IO_ERROR, "cannot write %s: not a regular file", name);

  char *test_path;
  FILE *test_file = create_temporary_file(*path, &test_path);
  sonde_status status = test_file ? SONDE_OK : make_write_error(name, error);
  if (test_file) {
    (void)fclose(test_file);
    unlink(test_path);
  }
  free(test_path);
  return status;
}

// Copies the owner and mode of the file at `path` to `destination`. Returns false if `stat` fails
// on `path`. Ignores other failures: only a privileged process can change the owner, and some file
// systems have no modes.
static bool copy_permissions(const char *path, FILE *destination) {
  struct stat status;
  if (stat(path, &status) != 0) return false;
  int fd = fileno(destination);
  if (fchown(fd, status.st_uid, status.st_gid) != 0) (void)!fchown(fd, (uid_t)-1, status.st_gid);
  fchmod(fd, status.st_mode & ACCESSPERMS);
  return true;
}

// Flushes `file` to disk. Ignores EINVAL, which means that the file system does not support fsync.
static bool synchronize_file(FILE *file) {
  return fflush(file) == 0 && !ferror(file) && (fsync(fileno(file)) == 0 || errno == EINVAL);
}

sonde_status sonde__report_replace_file(const char *path, const char *template_path,
                                        bool (*write)(void *data, FILE *out), void *data,
                                        sonde_error *error) {
  char *temporary_path;
  FILE *temporary_file = create_temporary_file(path, &temporary_path);
  sonde_status status = temporary_file ? SONDE_OK : make_write_error(path, error);
  if (temporary_file) {
    if (!copy_permissions(path, temporary_file)) copy_permissions(template_path, temporary_file);
    bool succeeded = write(data, temporary_file);
    succeeded = succeeded && synchronize_file(temporary_file);
    if (fclose(temporary_file) != 0 || !succeeded || rename(temporary_path, path) != 0) {
      status = make_write_error(path, error);
      unlink(temporary_path);
    }
  }
  free(temporary_path);
  return status;
}

void sonde__write_escaped(const char *text, char delimiter, FILE *out) {
  const char *unwritten = text; // the first byte not yet written
  for (; *text; text++) {
    unsigned char byte = (unsigned char)*text;
    if (byte >= ' ' && byte != '\x7f' && *text != delimiter) continue;
    fwrite(unwritten, 1, (size_t)(text - unwritten), out);
    fprintf(out, "\\x%02x", byte);
    unwritten = text + 1;
  }
  fputs(unwritten, out);
}
