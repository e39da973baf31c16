#include "membership.h"
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static int open_members_file(const char *directory, int flags) {
  char path[PATH_MAX];
  if (snprintf(path, sizeof path, "%s/members", directory) < PATH_MAX)
    return open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | flags, 0444);
  errno = ENAMETOOLONG;
  return -1;
}

bool sonde__membership_acquire(sonde__membership *self, const char *directory) {
  int fd = open_members_file(directory, O_CREAT);
  if (fd < 0) return false;
  fchmod(fd, 0444); // overrides the umask, because another member may have another user id
  void *mapping = TEMP_FAILURE_RETRY(flock(fd, LOCK_SH)) == 0
                      ? mmap(nullptr, 1, PROT_NONE, MAP_SHARED, fd, 0)
                      : MAP_FAILED;
  close(fd);
  if (mapping == MAP_FAILED) return false;
  madvise(mapping, 1, MADV_DONTFORK);
  *self = (sonde__membership){mapping, getpid()};
  return true;
}

bool sonde__membership_is_held(const sonde__membership *self) {
  return self->mapping && self->process_id == getpid();
}

void sonde__membership_release(sonde__membership *self) {
  if (sonde__membership_is_held(self)) munmap(self->mapping, 1);
  *self = (sonde__membership){};
}

void sonde__membership_begin_fork(sonde__membership *self) {
  if (sonde__membership_is_held(self)) {
    madvise(self->mapping, 1, MADV_DOFORK);
  } else {
    *self = (sonde__membership){};
  }
}

void sonde__membership_end_fork(sonde__membership *self) {
  if (!self->mapping) return;
  madvise(self->mapping, 1, MADV_DONTFORK);
  self->process_id = getpid();
}

bool sonde__has_members(const char *directory) {
  int fd = open_members_file(directory, 0);
  if (fd < 0) return false;
  bool is_shared = flock(fd, LOCK_EX | LOCK_NB) != 0;
  flock(fd, LOCK_UN); // a child that another thread forked may share the open file description
  close(fd);
  return is_shared;
}
