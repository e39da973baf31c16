// Recognizes an implementation of Lua in an ELF file by its string constants, which remain if the
// file is stripped or exports no symbol.
#ifndef SONDE_LUA_AUDIT_IDENTIFY_H
#define SONDE_LUA_AUDIT_IDENTIFY_H

#include <stddef.h>

typedef enum lua_kind {
  NO_LUA,
  SONDE_LUA,
  STOCK_INTERPRETER, // the standalone interpreter of Lua 5.4
  OTHER_LUA,
} lua_kind;

typedef struct lua_identity {
  lua_kind kind;
  // For STOCK_INTERPRETER and OTHER_LUA: a name such as "Lua 5.3", and a suffix that may be empty.
  char name[8];
  const char *variant;
} lua_identity;

// Identifies the file of `size` bytes that `fd` refers to, whose canonical path is `path`.
lua_identity identify_lua(long fd, size_t size, const char *path, bool is_program);

#endif
