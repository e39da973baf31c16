// Membership in a run: a shared flock on a file in the run's directory.
//
// A member holds the lock through a memory mapping instead of a descriptor. The program therefore
// cannot close it, a forked child inherits it atomically, and the kernel releases it however the
// process ends. The mapping is inheritable only during `fork`, so a process that `clone` creates,
// such as the compiler's supervisor, is not a member.
#ifndef SONDE_TOOLS_MEMBERSHIP_H
#define SONDE_TOOLS_MEMBERSHIP_H

#include <sys/types.h>

// Initialize with {}.
typedef struct sonde__membership {
  void *mapping;
  pid_t process_id; // the process in which `mapping` is valid, or 0
} sonde__membership;

// Joins the run in `directory`. Returns false and sets errno on failure.
bool sonde__membership_acquire(sonde__membership *self, const char *directory);

// Ends the membership of the calling process, if any.
void sonde__membership_release(sonde__membership *self);

bool sonde__membership_is_held(const sonde__membership *self);

// To make a forked child a member, call sonde__membership_begin_fork before `fork`, and
// sonde__membership_end_fork in both processes after it.
void sonde__membership_begin_fork(sonde__membership *self);
void sonde__membership_end_fork(sonde__membership *self);

// Returns true if the run in `directory` has a member, including the calling process.
bool sonde__has_members(const char *directory);

#endif
