// Internal state of a breakpoint. All fields are guarded by the session lock.
#ifndef SONDE_DEBUG_BREAKPOINT_H
#define SONDE_DEBUG_BREAKPOINT_H

#include "session.h"

struct sonde__breakpoint {
  uint32_t id;
  sonde_breakpoint_info info; // owns `source` and `message`; its other strings are nullptr
  char *target;               // a path from sonde__path_normalize, or a function name
  sonde_source *condition;
  bool is_enabled;
  uint64_t hit_count;
  sonde_section section; // holds a reference to its source
  sonde__hook *locator;  // updates `section` when matching code is loaded
  sonde__hook *trap;     // non-null while the breakpoint is enabled and its kind is active
  sonde__breakpoint *prev, *next;
};

// Returns the breakpoint with ID `id`, or nullptr if `session` has no such breakpoint.
sonde__breakpoint *sonde__breakpoint_find(const sonde_debugger *session, uint32_t id);

// Returns whether the breakpoint applies at `location`, ignoring its condition and hit count.
bool sonde__breakpoint_matches_location(const sonde_debugger *session,
                                        const sonde__breakpoint *self,
                                        const sonde__suspend_location *location);

// location_match.c

// Converts a user-supplied path or file: URI to the form that sonde__path_matches expects. The
// caller frees the result. Returns nullptr on allocation failure.
char *sonde__path_normalize(const char *path);

// Filter predicates that return whether `source` or the function `name` matches `target`, a
// breakpoint's normalized path or function name.
bool sonde__path_matches(void *target, const sonde_source *source);
bool sonde__function_matches(void *target, const char *name);

#endif
