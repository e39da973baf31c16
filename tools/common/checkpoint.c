#include "checkpoint.h"
#include "recording_file.h"
#include "report_format.h"
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sonde/helper_thread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char checkpoint_suffix[] = ".partial", temporary_suffix[] = ".partial~";

typedef struct write_request {
  char path[PATH_MAX], temporary_path[PATH_MAX];
  const char *text;
  size_t length;
  mode_t mode;
} write_request;

// Writes the write_request `data` to its temporary file, and renames that file to `path`. Runs with
// a private descriptor table, because the program may concurrently close or reuse any descriptor.
// Returns 0 or an errno value.
static int write_checkpoint_file(void *data) {
  const write_request *request = data;
  int fd = open(request->temporary_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (fd < 0) return errno;
  fchmod(fd, request->mode);
  bool is_written = write(fd, request->text, request->length) == (ssize_t)request->length;
  if (close(fd) == 0 && is_written && rename(request->temporary_path, request->path) == 0) return 0;
  unlink(request->temporary_path);
  return EIO;
}

// Formats the checkpoint's path, with `suffix`, into `out`. Returns false if the recording has no
// output file, or if the path exceeds PATH_MAX.
static bool format_checkpoint_path(const sonde__recording *recording, const char *suffix,
                                   char out[static PATH_MAX]) {
  if (recording->is_part_only)
    return snprintf(out, PATH_MAX, "%s%s", recording->part_path, suffix) < PATH_MAX;
  return recording->output_path &&
         snprintf(out, PATH_MAX, "%s.%d%s", recording->output_path, getpid(), suffix) < PATH_MAX;
}

void sonde__checkpoint_save(sonde__recording *recording) {
  write_request request;
  if (!recording->has_checkpoints || !recording->is_attached ||
      recording->exit_kind != SONDE__ENDS_NORMALLY ||
      !format_checkpoint_path(recording, checkpoint_suffix, request.path) ||
      !format_checkpoint_path(recording, temporary_suffix, request.temporary_path)) {
    return;
  }
  sonde__recording_collect(recording);
  pthread_mutex_lock(&recording->lock);
  char *text = sonde__recording_format_checkpoint(recording, &request.length);
  pthread_mutex_unlock(&recording->lock);
  if (!text) return;
  request.text = text;
  request.mode = recording->is_part_only ? 0444 : 0600; // a collector may have another user id
  uint64_t digest = sonde__compute_digest(text, request.length);
  if (digest != recording->checkpoint_digest &&
      sonde_descriptor_table_call(nullptr, write_checkpoint_file, &request) == 0) {
    recording->checkpoint_digest = digest;
    memcpy(recording->checkpoint_path, request.path, PATH_MAX);
  }
  free(text);
}

void sonde__checkpoint_delete(const sonde__recording *recording) {
  if (recording->checkpoint_digest) unlink(recording->checkpoint_path);
}

// Returns the part of `name` that follows `REPORT_NAME.PID`, or "" if `name` does not start so.
static const char *get_checkpoint_suffix(const char *name, const char *report_name) {
  size_t length = strlen(report_name);
  if (strncmp(name, report_name, length) != 0 || name[length] != '.') return "";
  const char *process_id = name + length + 1;
  const char *suffix = process_id + strspn(process_id, "0123456789");
  return suffix != process_id ? suffix : "";
}

// Adds the checkpoint at `path` to the results of `recording`, unless this process saved it.
// Returns whether the checkpoint was added.
static bool add_checkpoint(sonde__recording *recording, const char *path) {
  if (recording->checkpoint_digest && strcmp(path, recording->checkpoint_path) == 0) return false;
  sonde_error error = {};
  error.status = sonde__recording_add_part(recording, path, &error);
  bool is_added = error.status == SONDE_OK;
  if (!is_added) {
    fprintf(sonde_engine_output(recording->engine, SONDE_STDERR),
            "sonde: the %s report omits %s: %s\n", recording->methods->id, path,
            sonde_error_message(&error));
  }
  sonde_error_clear(&error);
  return is_added;
}

// Deletes the checkpoints for the absolute `report_path`. If `recording` is not nullptr, deletes
// only those that add_checkpoint adds to it.
static void remove_checkpoints(const char *report_path, sonde__recording *recording) {
  const char *report_name = strrchr(report_path, '/') + 1;
  char *directory_path = strndup(report_path, (size_t)(report_name - report_path));
  DIR *directory = directory_path ? opendir(directory_path) : nullptr;
  for (const struct dirent *entry; directory && (entry = readdir(directory));) {
    const char *suffix = get_checkpoint_suffix(entry->d_name, report_name);
    bool is_checkpoint = strcmp(suffix, checkpoint_suffix) == 0;
    char path[PATH_MAX];
    if ((!is_checkpoint && strcmp(suffix, temporary_suffix) != 0) ||
        snprintf(path, sizeof path, "%s%s", directory_path, entry->d_name) >= PATH_MAX) {
      continue;
    }
    if (!is_checkpoint || !recording || add_checkpoint(recording, path)) unlink(path);
  }
  if (directory) closedir(directory);
  free(directory_path);
}

void sonde__checkpoint_delete_all(const char *report_path) {
  remove_checkpoints(report_path, nullptr);
}

void sonde__checkpoint_recover_all(sonde__recording *recording) {
  if (recording->has_checkpoints) remove_checkpoints(recording->output_path, recording);
}
