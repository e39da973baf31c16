#include "identify.h"
#include "system.h"
#include <elf.h>
#include <sys/mman.h>

typedef struct byte_range {
  const char *start;
  size_t size;
} byte_range;

// Returns the address after the first occurrence of `pattern` in `range`, or nullptr. `pattern` has
// `length` bytes, and at least 2. Tests the first two bytes at 16 offsets at once, because a file
// can have tens of megabytes of constants.
static const char *find_bytes(byte_range range, const char *pattern, size_t length) {
  typedef char block [[gnu::vector_size(16), gnu::aligned(1), gnu::may_alias]];
  for (size_t offset = 0; offset + length <= range.size; offset++) {
    while (offset + length + sizeof(block) <= range.size &&
           !__builtin_ia32_pmovmskb128(
               (block)((*(const block *)(range.start + offset) == pattern[0]) &
                       (*(const block *)(range.start + offset + 1) == pattern[1])))) {
      offset += sizeof(block);
    }
    size_t matched_length = 0;
    while (matched_length < length &&
           range.start[offset + matched_length] == pattern[matched_length]) {
      matched_length++;
    }
    if (matched_length == length) return range.start + offset + length;
  }
  return nullptr;
}

#define FIND_LITERAL(range, literal) find_bytes(range, literal, sizeof(literal) - 1)

// Returns an empty range if the bytes are not inside `file`.
static byte_range get_subrange(byte_range file, uint64_t offset, uint64_t size) {
  if (offset > file.size || size > file.size - offset) return (byte_range){};
  return (byte_range){file.start + offset, size};
}

// Returns an empty range if `file` has no section `name`.
static byte_range find_section(byte_range file, const char *name) {
  const Elf64_Ehdr *header = (const Elf64_Ehdr *)file.start;
  const Elf64_Shdr *sections =
      (const Elf64_Shdr *)get_subrange(file, header->e_shoff, header->e_shnum * sizeof *sections)
          .start;
  if (!sections || header->e_shstrndx >= header->e_shnum) return (byte_range){};
  const Elf64_Shdr *name_table = &sections[header->e_shstrndx];
  byte_range names = get_subrange(file, name_table->sh_offset, name_table->sh_size);
  for (size_t i = 0; i < header->e_shnum; i++) {
    byte_range entry = get_subrange(names, sections[i].sh_name, get_string_length(name) + 1);
    if (entry.start && are_strings_equal(entry.start, name))
      return get_subrange(file, sections[i].sh_offset, sections[i].sh_size);
  }
  return (byte_range){};
}

// Returns true for `lua`, optionally followed by a version such as `5.4`, `54` or `-5.4.6`.
static bool is_interpreter_name(const char *name) {
  const char *version = skip_prefix(name, "lua");
  if (!version) return false;
  while ((*version >= '0' && *version <= '9') || *version == '.' || *version == '-') version++;
  return !*version;
}

// A program with another name may be an extension of the interpreter, with modules that Sonde's
// lacks. The symbol versions identify a renamed copy of Debian's.
static bool is_standalone_interpreter(byte_range constants, byte_range symbols, const char *path) {
  return FIND_LITERAL(constants, "usage: %s [options] [script [args]]") &&
         (is_interpreter_name(get_base_name(path)) || FIND_LITERAL(symbols, "\0lua5.4\0LUA_5.4"));
}

static lua_identity identify_file(byte_range file, const char *path, bool is_program) {
  byte_range constants = find_section(file, ".rodata"), symbols = find_section(file, ".dynstr");
  if (FIND_LITERAL(symbols, "sonde_lua") || FIND_LITERAL(constants, "sonde_lua"))
    return (lua_identity){.kind = SONDE_LUA};
  if (FIND_LITERAL(constants, "luaJIT_BC_")) return (lua_identity){OTHER_LUA, "LuaJIT", ""};

  // The version is in lua_ident, which the compiler `luac` also contains.
  const char *version = FIND_LITERAL(constants, "$LuaVersion: Lua 5.");
  if (!version) version = FIND_LITERAL(constants, "$Lua: Lua 5.");
  if (!version || version == constants.start + constants.size ||
      FIND_LITERAL(constants, "usage: %s [options] [filenames]")) {
    return (lua_identity){.kind = NO_LUA};
  }
  lua_identity identity = {OTHER_LUA, {'L', 'u', 'a', ' ', '5', '.', *version}, ""};
  if (*version != '4') return identity;
  const char *name = get_base_name(path);
  if (is_program && is_standalone_interpreter(constants, symbols, path)) {
    identity.kind = STOCK_INTERPRETER;
  } else if (is_program || !skip_prefix(name, "liblua")) {
    identity.variant = ", linked statically";
  } else if (FIND_LITERAL(symbols, "__cxa_throw")) {
    identity.variant = ", compiled as C++";
  }
  return identity;
}

lua_identity identify_lua(long fd, size_t size, const char *path, bool is_program) {
  long address =
      size < sizeof(Elf64_Ehdr) ? -1 : CALL_SYSTEM(mmap, 0, (long)size, PROT_READ, MAP_PRIVATE, fd);
  if (address < 0) return (lua_identity){.kind = NO_LUA};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): mmap returns an address
  lua_identity identity =
      identify_file((byte_range){(const char *)address, size}, path, is_program);
  CALL_SYSTEM(munmap, address, (long)size);
  return identity;
}
