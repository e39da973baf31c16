#include "run_directory.h"
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sonde/exec.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

// Returns false and sets errno if the path exceeds PATH_MAX.
static bool join_path(char out[static PATH_MAX], const char *directory, const char *name) {
  if (snprintf(out, PATH_MAX, "%s/%s", directory, name) < PATH_MAX) return true;
  errno = ENAMETOOLONG;
  return false;
}

// Creates a directory or, if `mode` has S_IFREG, an empty file. The umask does not apply.
static bool create_entry(char out[static PATH_MAX], const char *directory, const char *name,
                         mode_t mode) {
  return join_path(out, directory, name) &&
         (S_ISREG(mode) ? mknod(out, mode, 0) : mkdir(out, mode)) == 0 &&
         chmod(out, mode & ALLPERMS) == 0;
}

static bool create_entries(sonde__run_directory *self) {
  uint64_t token;
  if (getrandom(&token, sizeof token, 0) < 0) return false;
  char name[32], path[PATH_MAX];
  (void)snprintf(name, sizeof name, "%016" PRIx64, token);
  return chmod(self->parent_path, 0711) == 0 &&
         create_entry(self->path, self->parent_path, name, S_ISVTX | 0777) &&
         create_entry(path, self->path, SONDE_EXEC_AUDIT_DIRECTORY, S_ISVTX | 0777) &&
         create_entry(path, self->path, SONDE_EXEC_UNMEASURED_FILE, S_IFREG | 0666);
}

sonde_status sonde__run_directory_create(sonde__run_directory *self, sonde_error *error) {
  const char *base = secure_getenv("TMPDIR");
  if (!base || !*base) base = P_tmpdir;
  char absolute_base[PATH_MAX];
  bool has_parent = realpath(base, absolute_base) &&
                    join_path(self->parent_path, absolute_base, "sonde-exec-XXXXXX") &&
                    mkdtemp(self->parent_path);
  if (has_parent && create_entries(self)) return SONDE_OK;
  sonde_status status =
      sonde_error_set(error, SONDE_IO_ERROR, "cannot create a temporary directory in %s: %m", base);
  if (has_parent) sonde__run_directory_remove(self);
  return status;
}

// Removes the entry `name` of `parent_fd` recursively. Uses descriptors instead of paths, because a
// process of another user may concurrently replace its own directory with a symbolic link.
static void remove_entry(int parent_fd, const char *name) {
  int fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  DIR *directory = fd >= 0 ? fdopendir(fd) : nullptr;
  if (directory) {
    for (const struct dirent *entry; (entry = readdir(directory));) {
      if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
        remove_entry(fd, entry->d_name);
    }
    closedir(directory);
  } else if (fd >= 0) {
    close(fd);
  }
  if (unlinkat(parent_fd, name, 0) != 0) unlinkat(parent_fd, name, AT_REMOVEDIR);
}

void sonde__run_directory_remove(const sonde__run_directory *self) {
  // After the rename, a process that has outlived the command cannot create another file.
  char closed_path[PATH_MAX];
  if (join_path(closed_path, self->parent_path, "closed")) (void)rename(self->path, closed_path);
  remove_entry(AT_FDCWD, self->parent_path);
}

FILE *sonde__open_run_file(const char *directory_path, const char *name, const char *mode) {
  char path[PATH_MAX];
  return join_path(path, directory_path, name) ? fopen(path, mode) : nullptr;
}
