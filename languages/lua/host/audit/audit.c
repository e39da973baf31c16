// The auditor that `sonde exec` adds to every process; see <sonde/exec.h> and rtld-audit(7). It
// redirects each request for the library of Lua 5.4 to Sonde's, executes sonde-lua instead of the
// stock interpreter, and records every other Lua.
//
// Unlike a preloaded library, an auditor takes precedence over DT_RPATH, observes `dlopen` without
// wrapping it, may have a space in its path, and does not precede a sanitizer's runtime.
#include "identify.h"
#include "restart.h"
#include "system.h"
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <sonde/exec.h>
#include <sys/stat.h>
#include <unistd.h>

// The loader serializes the calls of an auditor.
static struct {
  char **arguments, **environment; // valid while `is_starting`
  bool is_starting;                // true until the libraries of the program are loaded
  // Copies, because a program may overwrite its environment to set its title.
  char run_directory[PATH_MAX], replacement_path[PATH_MAX], interpreter_path[PATH_MAX];
} process;

static const char *get_variable(const char *prefix) {
  char **entry = find_variable(process.environment, prefix);
  return entry ? skip_prefix(*entry, prefix) : nullptr;
}

// glibc passes the program's arguments to a constructor.
[[gnu::constructor]] static void save_arguments(int, char **arguments, char **environment) {
  process.arguments = arguments;
  process.environment = environment;
}

// Records

static void create_file(const char *path) {
  CALL_SYSTEM(mknod, (long)path, S_IFREG | 0444);
}

static void record_measured_lua(void) {
  char path[PATH_MAX];
  create_file(CONCATENATE(path, process.run_directory, "/" SONDE_EXEC_MEASURED_FILE));
}

static void record_unmeasured_lua(const char *object_path, const lua_identity *identity) {
  char text[PATH_MAX];
  CONCATENATE(text, process.run_directory, "/" SONDE_EXEC_UNMEASURED_FILE);
  long fd = CALL_SYSTEM(open, (long)text, O_WRONLY | O_APPEND | O_CLOEXEC);
  if (fd < 0) return;
  CONCATENATE(text, object_path, " (", identity->name, identity->variant, ")");
  CALL_SYSTEM(write, fd, (long)text, (long)get_string_length(text) + 1);
  CALL_SYSTEM(close, fd);
}

// Formats the path of the file whose existence means that a process of the run has inspected the
// object with `status`.
static void format_marker_path(char out[static PATH_MAX], const struct stat *status) {
  char device[NUMBER_BUFFER_SIZE], inode[NUMBER_BUFFER_SIZE], time[NUMBER_BUFFER_SIZE];
  uint64_t change_time =
      (uint64_t)status->st_ctim.tv_sec * 1'000'000'000 + (uint64_t)status->st_ctim.tv_nsec;
  CONCATENATE(out, process.run_directory, "/", SONDE_EXEC_AUDIT_DIRECTORY, "/",
              format_number(device, status->st_dev), "-", format_number(inode, status->st_ino), "-",
              format_number(time, change_time));
}

// Inspection

// Identifies the object at `path`, unless a process of the run has done so. Does not return if the
// object is the stock interpreter, which therefore never has a marker.
static void inspect_object(long fd, const char *path, bool is_program) {
  struct stat status = {};
  char marker_path[PATH_MAX], real_path[PATH_MAX];
  if (CALL_SYSTEM(fstat, fd, (long)&status) != 0) return;
  format_marker_path(marker_path, &status);
  if (CALL_SYSTEM(access, (long)marker_path, F_OK) == 0 || !resolve_path(path, real_path)) return;

  lua_identity identity = identify_lua(fd, (size_t)status.st_size, real_path, is_program);
  if (identity.kind == STOCK_INTERPRETER) {
    CALL_SYSTEM(execve, (long)process.interpreter_path, (long)process.arguments,
                (long)process.environment);
    identity.variant = ", because sonde-lua cannot be executed";
  }
  if (identity.kind == SONDE_LUA) {
    record_measured_lua();
  } else if (identity.kind != NO_LUA) {
    record_unmeasured_lua(real_path, &identity);
  }
  if (identity.kind != STOCK_INTERPRETER) create_file(marker_path);
}

// Returns the path of the program. If the loader was executed with the program as its argument,
// AT_BASE is 0 and /proc/self/exe is the loader.
static const char *get_program_path(void) {
  char **end = process.environment;
  while (*end) end++;
  for (const ElfW(auxv_t) *entry = (const ElfW(auxv_t) *)(end + 1); entry->a_type; entry++) {
    if (entry->a_type == AT_BASE && !entry->a_un.a_val) return process.arguments[0];
  }
  return "/proc/self/exe";
}

// Returns true for the names of the C build of Lua 5.4's library on the common distributions.
static bool is_stock_library_name(const char *name) {
  return skip_prefix(name, "liblua5.4.so") || skip_prefix(name, "liblua-5.4.so") ||
         skip_prefix(name, "liblua54.so") || skip_prefix(name, "liblua.so.5.4");
}

// The interface of rtld-audit(7). Its declarations use reserved parameter names and mutable
// pointers. NOLINTBEGIN(*-declaration-parameter-name,readability-non-const-parameter)

// Returns 0, which unloads the auditor, under ldd(1). After the run has ended, `run_directory`
// stays empty and only the workarounds of restart.h apply.
[[gnu::visibility("default")]] unsigned la_version(unsigned) {
  const char *run_directory = get_variable(SONDE_EXEC_RUN_VARIABLE "=");
  const char *library_directory = get_variable(SONDE_EXEC_LIBRARY_VARIABLE "=");
  if (!run_directory || !library_directory || get_variable("LD_TRACE_LOADED_OBJECTS=")) return 0;
  if (process.arguments[0]) restart_if_c_library(process.arguments[0], process.environment);
  hide_thread_storage_setting(process.environment);
  process.is_starting = true;
  if (CALL_SYSTEM(access, (long)run_directory, F_OK) == -ENOENT) return LAV_CURRENT;
  CONCATENATE(process.run_directory, run_directory);
  CONCATENATE(process.replacement_path, library_directory, "/liblua5.4.so.0");
  CONCATENATE(process.interpreter_path, library_directory, "/bin/lua5.4");
  return LAV_CURRENT;
}

[[gnu::visibility("default")]] char *la_objsearch(const char *name, uintptr_t *, unsigned flag) {
  if (flag != LA_SER_ORIG || !process.run_directory[0]) return (char *)name;
  char real_path[PATH_MAX];
  const char *base_name = get_base_name(name);
  if (base_name != name && resolve_path(name, real_path)) {
    base_name = get_base_name(real_path);
  } else if (base_name != name && !skip_prefix(name, "$")) {
    return (char *)name; // there is no such file, and no $ORIGIN to expand
  }
  bool is_replaced = is_stock_library_name(base_name) &&
                     CALL_SYSTEM(access, (long)process.replacement_path, R_OK) == 0;
  return is_replaced ? process.replacement_path : (char *)name;
}

[[gnu::visibility("default")]] unsigned la_objopen(struct link_map *map, Lmid_t, uintptr_t *) {
  bool is_program = process.is_starting && !map->l_name[0];
  const char *path = is_program ? get_program_path() : map->l_name;
  if (!is_program && get_base_name(path) == path) return 0; // the vDSO
  long fd = CALL_SYSTEM(open, (long)path, O_RDONLY | O_CLOEXEC);
  if (fd < 0) return 0;
  if (process.is_starting && !is_program) reserve_thread_storage(fd, process.environment);
  if (process.run_directory[0]) inspect_object(fd, path, is_program);
  CALL_SYSTEM(close, fd);
  return 0; // no symbol binding is audited
}

[[gnu::visibility("default")]] void la_activity(uintptr_t *, unsigned flag) {
  if (flag == LA_ACT_CONSISTENT) process.is_starting = false;
}

// NOLINTEND(*-declaration-parameter-name,readability-non-const-parameter)
