// System calls and string functions for the auditor. The auditor has a link-map namespace of its
// own, so a dependency on the C library would load and relocate a second copy in every process.
#ifndef SONDE_LUA_AUDIT_SYSTEM_H
#define SONDE_LUA_AUDIT_SYSTEM_H

#include <linux/limits.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>

// Returns the result of the system call `number`, or a negated errno value.
static inline long call_system(long number, const long arguments[static 6]) {
  register long fourth __asm__("r10") = arguments[3];
  register long fifth __asm__("r8") = arguments[4];
  register long sixth __asm__("r9") = arguments[5];
  __asm__ volatile("syscall"
                   : "+a"(number)
                   : "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]), "r"(fourth),
                     "r"(fifth), "r"(sixth)
                   : "rcx", "r11", "memory");
  return number;
}

#define CALL_SYSTEM(name, ...) call_system(SYS_##name, (const long[6]){__VA_ARGS__})

// Returns the rest of `text` after `prefix`, or nullptr if `text` does not start with `prefix`.
const char *skip_prefix(const char *text, const char *prefix);

bool are_strings_equal(const char *first, const char *second);
size_t get_string_length(const char *text);
const char *get_base_name(const char *path);

// Concatenates the null-terminated `parts` into `out`, which is truncated to PATH_MAX bytes.
// Returns `out`.
char *concatenate_strings(char out[static PATH_MAX], const char *const *parts);
#define CONCATENATE(out, ...) concatenate_strings(out, (const char *const[]){__VA_ARGS__, nullptr})

// Formats `number` in decimal. Returns a pointer into `buffer`.
constexpr size_t NUMBER_BUFFER_SIZE = 21;
const char *format_number(char buffer[static NUMBER_BUFFER_SIZE], uint64_t number);

// Sets `out` to the canonical form of `path`. Returns false if there is no such file.
[[nodiscard]] bool resolve_path(const char *path, char out[static PATH_MAX]);

// Returns the entry of the null-terminated `environment` that starts with `prefix`, or nullptr.
char **find_variable(char **environment, const char *prefix);

#endif
