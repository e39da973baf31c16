#include "run.h"
#include "ancestors.h"
#include "report_format.h"
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

constexpr size_t USER_DIRECTORY_SIZE = 32;
static const char lock_name[] = "lock", anchor_prefix[] = "anchor-";

// Formats the path of `name` in the run's directory. Returns false if the path exceeds PATH_MAX.
static bool format_entry_path(const sonde__run *self, const char *name, char out[static PATH_MAX]) {
  return snprintf(out, PATH_MAX, "%s/%s", self->directory, name) < PATH_MAX;
}

// Creates the directory that contains the user's runs, if necessary. It does not depend on TMPDIR,
// which a test runner may change for some processes of a run. Returns false if the directory is not
// private to the user.
static bool create_user_directory(char out[static USER_DIRECTORY_SIZE]) {
  (void)snprintf(out, USER_DIRECTORY_SIZE, P_tmpdir "/sonde-%u", geteuid());
  mkdir(out, 0700);
  struct stat status;
  return lstat(out, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
         !(status.st_mode & (S_IWGRP | S_IWOTH));
}

// The names contain a digest of `report_path`, whose file name may already have the maximum length.
// The previous report stays in its directory, because `rename` cannot cross file systems.
// So does the run's state if /tmp is read-only, or if another user owns the user's directory.
static bool set_paths(sonde__run *self, const char *report_path) {
  int directory_length = (int)(strrchr(report_path, '/') - report_path);
  uint64_t digest = sonde__compute_digest(report_path, strlen(report_path));
  char user_directory[USER_DIRECTORY_SIZE];
  int path_length =
      create_user_directory(user_directory)
          ? snprintf(self->directory, PATH_MAX, "%s/%016" PRIx64, user_directory, digest)
          : snprintf(self->directory, PATH_MAX, "%.*s/.sonde-run-%016" PRIx64, directory_length,
                     report_path, digest);
  return path_length < PATH_MAX &&
         snprintf(self->report_path, PATH_MAX, "%s", report_path) < PATH_MAX &&
         snprintf(self->previous_path, PATH_MAX, "%.*s/.sonde-previous-%016" PRIx64,
                  directory_length, report_path, digest) < PATH_MAX &&
         format_entry_path(self, "sum", self->sum_path);
}

static int open_entry(const sonde__run *self, const char *name, int flags) {
  char path[PATH_MAX];
  return format_entry_path(self, name, path) ? open(path, O_RDWR | O_CLOEXEC | flags, 0600) : -1;
}

// Unlocks `fd` before closing it, because a child that another thread forked may share the open
// file description and would keep the lock.
static void unlock_and_close_file(int fd) {
  flock(fd, LOCK_UN);
  close(fd);
}

// Creates the run's directory if necessary, and acquires its lock with the flock `operation`.
// Retries if another process removes the directory concurrently.
static bool lock_directory(sonde__run *self, int operation) {
  for (;;) {
    if (mkdir(self->directory, 0700) != 0 && errno != EEXIST) return false;
    self->lock_fd = open_entry(self, lock_name, O_CREAT);
    if (self->lock_fd < 0) {
      if (errno == ENOENT) continue;
      return false;
    }
    struct stat status;
    bool is_locked = TEMP_FAILURE_RETRY(flock(self->lock_fd, operation)) == 0 &&
                     fstat(self->lock_fd, &status) == 0;
    if (is_locked && status.st_nlink > 0) return true;
    unlock_and_close_file(self->lock_fd);
    if (!is_locked) return false;
  }
}

// Returns the inode number that identifies the caller's PID namespace, or 0 without /proc.
static uint64_t get_namespace_id(void) {
  struct stat status;
  return stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;
}

// Returns false if the process that the anchor file `name` identifies is known to have ended.
static bool is_anchor_alive(const char *name) {
  char *cursor;
  uint64_t namespace_id = strtoull(name + strlen(anchor_prefix), &cursor, 10);
  if (namespace_id != get_namespace_id() || !*cursor) return true;
  pid_t id = (pid_t)strtol(cursor + 1, &cursor, 10);
  sonde__process_info process;
  return *cursor && sonde__read_process_info(id, &process) &&
         process.start_time == strtoull(cursor + 1, nullptr, 10);
}

// The callers of the functions from open_anchor to remove_directory hold the directory's lock.

// Returns true if `process` is an anchor. If `flags` is O_CREAT, registers `process` as an anchor.
static bool open_anchor(const sonde__run *self, const sonde__process_info *process, int flags) {
  char name[80];
  (void)snprintf(name, sizeof name, "%s%" PRIu64 "-%d-%" PRIu64, anchor_prefix, get_namespace_id(),
                 process->id, process->start_time);
  int fd = open_entry(self, name, flags);
  return fd >= 0 && close(fd) == 0;
}

static bool has_live_anchor(const sonde__run *self) {
  DIR *directory = opendir(self->directory);
  if (!directory) return true;
  bool is_found = false;
  for (const struct dirent *entry; !is_found && (entry = readdir(directory));) {
    is_found = strncmp(entry->d_name, anchor_prefix, strlen(anchor_prefix)) == 0 &&
               is_anchor_alive(entry->d_name);
  }
  closedir(directory);
  return is_found;
}

// Returns true if the process `first_id` or one of its ancestors is an anchor.
static bool has_anchor(const sonde__run *self, pid_t first_id) {
  sonde__process_info process = {.parent_id = first_id};
  while (sonde__read_process_info(process.parent_id, &process)) {
    if (open_anchor(self, &process, 0)) return true;
  }
  return false;
}

// Deletes the files in the run's directory, except the lock file.
static void clear_directory(const sonde__run *self) {
  DIR *directory = opendir(self->directory);
  if (!directory) return;
  int directory_fd = dirfd(directory);
  for (const struct dirent *entry; directory_fd >= 0 && (entry = readdir(directory));) {
    if (strcmp(entry->d_name, lock_name) != 0)
      unlinkat(directory_fd, entry->d_name, 0); // fails for "." and ".."
  }
  closedir(directory);
}

// Clears the directory of a finished run and returns true. Returns false, with no effect, if the
// run still has a member, or if the calling process or one of its ancestors is an anchor.
static bool discard_finished_run(const sonde__run *self) {
  if (sonde__has_members(self->directory) || has_anchor(self, getpid())) return false;
  clear_directory(self);
  return true;
}

static void remove_directory(const sonde__run *self) {
  clear_directory(self);
  char lock_path[PATH_MAX];
  if (format_entry_path(self, lock_name, lock_path)) unlink(lock_path);
  rmdir(self->directory);
}

// Removes the directories of the user's runs that no process can continue.
static void remove_abandoned_runs(void) {
  char user_directory[USER_DIRECTORY_SIZE];
  DIR *directory = create_user_directory(user_directory) ? opendir(user_directory) : nullptr;
  if (!directory) return;
  sonde__run run;
  for (const struct dirent *entry; (entry = readdir(directory));) {
    (void)snprintf(run.directory, PATH_MAX, "%s/%s", user_directory, entry->d_name);
    if (entry->d_name[0] == '.' || !lock_directory(&run, LOCK_EX | LOCK_NB)) continue;
    if (!sonde__has_members(run.directory) && !has_live_anchor(&run)) remove_directory(&run);
    unlock_and_close_file(run.lock_fd);
  }
  closedir(directory);
}

bool sonde__run_join(sonde__run *self, const char *report_path, bool is_from_environment) {
  if (!set_paths(self, report_path) || !lock_directory(self, LOCK_EX)) return false;
  bool is_new_run = discard_finished_run(self);
  if (access(self->sum_path, F_OK) != 0) (void)rename(report_path, self->previous_path);
  sonde__process_info ancestor;
  if (is_from_environment && sonde__find_outermost_ancestor("SONDE_OPTIONS", &ancestor))
    open_anchor(self, &ancestor, O_CREAT);
  sonde__membership_acquire(&self->membership, self->directory);
  unlock_and_close_file(self->lock_fd);
  if (is_new_run) remove_abandoned_runs();
  return is_new_run;
}

bool sonde__run_join_directory(sonde__run *self, const char directory[static PATH_MAX]) {
  memcpy(self->directory, directory, PATH_MAX);
  return sonde__membership_acquire(&self->membership, directory);
}

bool sonde__run_begin_leave(sonde__run *self, const char *report_path, bool becomes_anchor,
                            bool *is_last) {
  bool is_locked = set_paths(self, report_path) && lock_directory(self, LOCK_EX);
  if (is_locked && !sonde__membership_is_held(&self->membership)) discard_finished_run(self);
  sonde__membership_release(&self->membership);
  if (!is_locked) return false;
  sonde__process_info process;
  if (becomes_anchor && sonde__read_process_info(getpid(), &process))
    open_anchor(self, &process, O_CREAT);
  *is_last =
      !becomes_anchor && !sonde__has_members(self->directory) && !has_anchor(self, getppid());
  return true;
}

void sonde__run_end_leave(sonde__run *self, bool is_last) {
  if (access(self->report_path, F_OK) == 0) {
    unlink(self->previous_path);
  } else if (!sonde__has_members(self->directory)) {
    (void)rename(self->previous_path, self->report_path);
  }
  if (is_last) remove_directory(self);
  unlock_and_close_file(self->lock_fd);
}
