// The calling process and its ancestors, as described by /proc.
#ifndef SONDE_TOOLS_ANCESTORS_H
#define SONDE_TOOLS_ANCESTORS_H

#include <stdint.h>
#include <sys/types.h>

// `id` and `start_time` together identify a process, even after its id is reused. Both are
// preserved by exec.
typedef struct sonde__process_info {
  pid_t id, parent_id;
  uint64_t start_time;
  bool is_interactive_shell;
} sonde__process_info;

// Returns false if there is no process `id`, or if /proc is not mounted.
[[nodiscard]] bool sonde__read_process_info(pid_t id, sonde__process_info *out);

// Finds the outermost process of the command for which the environment variable `name` was set: the
// last in the chain of ancestors that were started with the caller's value of the variable. An
// interactive shell ends the chain. Returns false if the chain is empty.
[[nodiscard]] bool sonde__find_outermost_ancestor(const char *name, sonde__process_info *out);

#endif
