#include "recording_parts.h"
#include "recording_file.h"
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

static const char output_prefix[] = "run:";

// A part's name is a random token of this length followed by a description of the process. Process
// ids alone are not unique, because of reuse, exec and PID namespaces.
constexpr int TOKEN_LENGTH = 16;

// Returns false and sets errno if the concatenation of the three strings exceeds PATH_MAX.
static bool concatenate_path(char out[static PATH_MAX], const char *first, const char *second,
                             const char *third) {
  if (snprintf(out, PATH_MAX, "%s%s%s", first, second, third) < PATH_MAX) return true;
  errno = ENAMETOOLONG;
  return false;
}

// Recordings with a reader exchange JSON, so their parts are compatible whatever the report format.
static bool format_directory_path(const sonde__recording *self, const char *run_directory,
                                  char out[static PATH_MAX]) {
  return snprintf(out, PATH_MAX, "%s/%s%s", run_directory, self->methods->id,
                  self->reader ? "" : self->format->extension) < PATH_MAX;
}

static bool read_link(const char *directory, const char *name, char target[static PATH_MAX]) {
  char path[PATH_MAX];
  ssize_t length =
      concatenate_path(path, directory, "/", name) ? readlink(path, target, PATH_MAX - 1) : -1;
  if (length >= 0) target[length] = '\0';
  return length >= 0;
}

// Does nothing if `target` is nullptr.
static bool create_link(const char *directory, const char *name, const char *target) {
  char path[PATH_MAX];
  return !target || (concatenate_path(path, directory, "/", name) && symlink(target, path) == 0);
}

// The processes of the command

const char *sonde__parts_parse_output_name(sonde__recording *self) {
  const char *name = self->output_name ? self->output_name : "";
  size_t prefix_length = strlen(output_prefix);
  if (strncmp(name, output_prefix, prefix_length) != 0 || name[prefix_length] != '/' ||
      !concatenate_path(self->parts_directory, name + prefix_length, "", "")) {
    return name;
  }
  self->is_part_only = true;
  char base_directory[PATH_MAX];
  if (read_link(self->parts_directory, "directory", base_directory))
    sonde__source_filter_set_directory(&self->source_filter, base_directory);
  return strchrnul(strrchr(name, '/'), '.');
}

void sonde__parts_reset_name(sonde__recording *self) {
  if (!self->parts_directory[0]) return;
  uint64_t token = 0;
  (void)!getrandom(&token, sizeof token, 0);
  if (snprintf(self->part_path, PATH_MAX, "%s/%0*" PRIx64 "%.64s (process %d)",
               self->parts_directory, TOKEN_LENGTH, token, program_invocation_short_name,
               getpid()) >= PATH_MAX) {
    self->parts_directory[0] = '\0';
  }
}

// The process in which a recording has saved a part. A recording that is restarted there, before
// `daemon` or after a failed exec, does not mark the process as unfinished again.
static _Atomic pid_t finished_process_id;

static void create_empty_checkpoint(const sonde__recording *self) {
  char path[PATH_MAX];
  if (finished_process_id != getpid() && concatenate_path(path, self->part_path, ".partial", ""))
    mknod(path, S_IFREG | 0444, 0);
}

void sonde__parts_join(sonde__recording *self) {
  if (!self->is_part_only) {
    const char *run_directory = secure_getenv(SONDE_EXEC_RUN_VARIABLE);
    if (!run_directory || !format_directory_path(self, run_directory, self->parts_directory)) {
      self->parts_directory[0] = '\0';
      return;
    }
    char report_path[PATH_MAX];
    self->is_part_only = self->output_path &&
                         read_link(self->parts_directory, "report", report_path) &&
                         strcmp(report_path, self->output_path) == 0;
  }
  sonde__parts_reset_name(self);
  if (self->is_part_only && sonde__run_join_directory(&self->run, self->parts_directory))
    create_empty_checkpoint(self);
}

// Does not synchronize the file, because the collector deletes it.
static bool write_part_file(sonde__recording *self, const char *path) {
  FILE *out = fopen(path, "wxe");
  if (!out) return false;
  fchmod(fileno(out), 0444); // overrides the umask, because the collector may have another user id
  bool is_written = sonde__recording_write_part(self, out) && !ferror(out);
  return fclose(out) == 0 && is_written;
}

sonde_status sonde__parts_save(sonde__recording *self, sonde_error *error) {
  if (!self->parts_directory[0] || sonde__recording_is_empty(self)) return SONDE_OK;
  char temporary_path[PATH_MAX] = "", checkpoint_path[PATH_MAX], path[PATH_MAX];
  // The part replaces the checkpoint first, so that the collector cannot find both.
  if (concatenate_path(temporary_path, self->part_path, ".part~", "") &&
      concatenate_path(checkpoint_path, self->part_path, ".partial", "") &&
      concatenate_path(path, self->part_path, ".part", "") &&
      write_part_file(self, temporary_path) && rename(temporary_path, checkpoint_path) == 0 &&
      rename(checkpoint_path, path) == 0) {
    return SONDE_OK;
  }
  if (errno == ENOENT) return SONDE_OK; // the run has ended, or does not use this tool
  sonde_status status =
      sonde_error_set(error, SONDE_IO_ERROR, "cannot save the results of --%s in %s: %m",
                      self->methods->id, self->parts_directory);
  unlink(temporary_path);
  return status;
}

void sonde__parts_leave(sonde__recording *self) {
  if (!self->is_part_only) return;
  finished_process_id = getpid();
  char path[PATH_MAX];
  if (concatenate_path(path, self->part_path, ".partial", "")) unlink(path);
  sonde__membership_release(&self->run.membership);
}

// The collector

sonde_status sonde__parts_create_directory(sonde__recording *self, const char *run_directory,
                                           char **output_name, sonde_error *error) {
  char path[PATH_MAX];
  // A process of the command may change its user id. See run_directory.h for the access control.
  if (!format_directory_path(self, run_directory, path) || mkdir(path, 0700) != 0 ||
      chmod(path, 0777) != 0 || !create_link(path, "directory", self->source_filter.directory) ||
      !create_link(path, "report", self->output_path) ||
      asprintf(output_name, "%s%s", output_prefix, path) < 0) {
    return sonde_error_set(error, SONDE_IO_ERROR, "cannot create %s: %m", path);
  }
  memcpy(self->collected_directory, path, PATH_MAX);
  return self->service.stop(&self->service, error);
}

// Adds the file `name` to the results, unless it is empty, and deletes it.
static void collect_file(sonde__recording *self, const char *name) {
  char path[PATH_MAX];
  if (!concatenate_path(path, self->collected_directory, "/", name)) return;
  struct stat status;
  if (lstat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0) {
    sonde_error error = {};
    pthread_mutex_lock(&self->lock);
    error.status = sonde__recording_add_part(self, path, &error);
    pthread_mutex_unlock(&self->lock);
    if (error.status != SONDE_OK) {
      fprintf(sonde_engine_output(self->engine, SONDE_STDERR),
              "sonde: the %s report omits %.*s: %s\n", self->methods->id,
              (int)(strrchr(name, '.') - name - TOKEN_LENGTH), name + TOKEN_LENGTH,
              sonde_error_message(&error));
    }
    sonde_error_clear(&error);
  }
  unlink(path);
}

// Collects the parts, and also the checkpoints unless `on_unfinished` is nullptr.
static void collect_files(sonde__recording *self, void (*on_unfinished)(void *, const char *),
                          void *data) {
  DIR *directory = opendir(self->collected_directory);
  if (!directory) return;
  for (struct dirent *entry; (entry = readdir(directory));) {
    char *suffix = strrchr(entry->d_name, '.');
    if (!suffix || suffix < entry->d_name + TOKEN_LENGTH) continue;
    bool is_checkpoint = on_unfinished && strcmp(suffix, ".partial") == 0;
    if (is_checkpoint || strcmp(suffix, ".part") == 0) collect_file(self, entry->d_name);
    if (!is_checkpoint) continue;
    *suffix = '\0';
    on_unfinished(data, entry->d_name + TOKEN_LENGTH);
  }
  closedir(directory);
}

void sonde__parts_collect(sonde__recording *self) {
  collect_files(self, nullptr, nullptr);
}

void sonde__parts_close(sonde__recording *self,
                        void (*on_unfinished)(void *data, const char *process), void *data) {
  char closed_path[PATH_MAX];
  if (concatenate_path(closed_path, self->collected_directory, ".closed", "") &&
      rename(self->collected_directory, closed_path) == 0) {
    memcpy(self->collected_directory, closed_path, PATH_MAX);
  }
  collect_files(self, on_unfinished, data);
}
