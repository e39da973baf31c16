#include "restart.h"
#include "system.h"
#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>

static const char tunable_prefix[] = "GLIBC_TUNABLES=glibc.rtld.optional_static_tls=";

// The variable that marks a restarted process. Its entry is the last but one, before the tunable.
static const char marker_prefix[] = "SONDE_EXEC_STATIC_TLS=";

constexpr uint64_t DEFAULT_THREAD_STORAGE_SIZE = 1024; // glibc's surplus is at least this large
constexpr size_t MAX_SEGMENT_COUNT = 32;

static uint64_t reserved_size = DEFAULT_THREAD_STORAGE_SIZE, required_size;

static size_t count_entries(char **list) {
  size_t count = 0;
  while (list[count]) count++;
  return count;
}

// Executes the program again with `environment`. Returns only on failure. The arguments come from
// /proc, because the loader removes its own if it is the program.
static void restart_program(char **environment) {
  constexpr size_t MAX_TEXT_SIZE = 6 << 20; // Linux's limit on the size of the arguments
  constexpr size_t MAPPING_SIZE = MAX_TEXT_SIZE * (1 + sizeof(char *));
  char path[PATH_MAX];
  if (!resolve_path("/proc/self/exe", path)) return;
  long address = CALL_SYSTEM(mmap, 0, MAPPING_SIZE, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
  if (address < 0) return;
  long fd = CALL_SYSTEM(open, (long)"/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
  long size = CALL_SYSTEM(read, fd, address, MAX_TEXT_SIZE - 1);
  CALL_SYSTEM(close, fd);
  char *text = (char *)address; // NOLINT(performance-no-int-to-ptr): mmap returns an address
  char **arguments = (char **)(text + MAX_TEXT_SIZE), **next_argument = arguments;
  for (char *argument = text; argument < text + size; argument += get_string_length(argument) + 1)
    *next_argument++ = argument;
  if (size > 0) CALL_SYSTEM(execve, (long)path, (long)arguments, (long)environment);
  CALL_SYSTEM(munmap, address, MAPPING_SIZE);
}

// Restarts the program with the entries of `environment` that do not start with `omitted_prefix`,
// followed by the null-terminated `added_entries`.
static void restart_with_changes(char **environment, const char *omitted_prefix,
                                 char **added_entries) {
  size_t capacity = count_entries(environment) + count_entries(added_entries) + 1;
  char **entries = __builtin_alloca(capacity * sizeof *entries), **next_entry = entries;
  for (; *environment; environment++) {
    if (!skip_prefix(*environment, omitted_prefix)) *next_entry++ = *environment;
  }
  while ((*next_entry++ = *added_entries++)) continue;
  restart_program(entries);
}

static uint64_t read_thread_storage_size(long fd) {
  struct {
    Elf64_Ehdr header;
    Elf64_Phdr segments[MAX_SEGMENT_COUNT];
  } file;
  // NOLINTBEGIN(clang-analyzer-core.*): the system call initializes `file`
  if (CALL_SYSTEM(pread64, fd, (long)&file, sizeof file, 0) != sizeof file) return 0;
  if (file.header.e_phoff != sizeof file.header &&
      CALL_SYSTEM(pread64, fd, (long)file.segments, sizeof file.segments,
                  (long)file.header.e_phoff) < 0) {
    return 0;
  }
  for (size_t i = 0; i < file.header.e_phnum && i < MAX_SEGMENT_COUNT; i++) {
    if (file.segments[i].p_type == PT_TLS)
      return file.segments[i].p_memsz + file.segments[i].p_align;
  }
  // NOLINTEND(clang-analyzer-core.*)
  return 0;
}

void reserve_thread_storage(long fd, char **environment) {
  required_size += read_thread_storage_size(fd);
  if (required_size <= reserved_size) return;
  reserved_size = required_size + DEFAULT_THREAD_STORAGE_SIZE;
  char number[NUMBER_BUFFER_SIZE], marker[PATH_MAX], tunable[PATH_MAX];
  const char *size = format_number(number, reserved_size);
  // The loader applies every GLIBC_TUNABLES entry, so that of the user is preserved.
  restart_with_changes(environment, marker_prefix,
                       (char *[]){CONCATENATE(marker, marker_prefix, size),
                                  CONCATENATE(tunable, tunable_prefix, size), nullptr});
}

// The entries are replaced instead of removed, because some programs find the auxiliary vector
// after the end of the environment.
void hide_thread_storage_setting(char **environment) {
  char **marker = find_variable(environment, marker_prefix);
  const char *size = marker && marker[1] ? skip_prefix(marker[1], tunable_prefix) : nullptr;
  if (!size) return;
  for (reserved_size = 0; *size; size++)
    reserved_size = reserved_size * 10 + (uint64_t)(*size - '0');
  marker[1] = marker[0];
}

void restart_if_c_library(const char *path, char **environment) {
  if (are_strings_equal(get_base_name(path), "libc.so.6"))
    restart_with_changes(environment, "LD_AUDIT=", (char *[]){nullptr});
}
