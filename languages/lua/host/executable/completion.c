// Completion of names in interactive mode. Tables are searched by traversal, because creating a key
// string could run finalizers or raise a memory error.
#include "parser/lexer.h"
#include "repl.h"
#include <string.h>

// Bounds a cycle of __index tables.
constexpr int MAX_INDEX_CHAIN_LENGTH = 100;

#define KEYWORD_TEXT(name, text) text,
static const char *const keywords[] = {SL_KEYWORDS(KEYWORD_TEXT)};

// Pushes the raw field of the table on top of the stack whose key is the `length` bytes of `name`,
// or nil.
static void push_raw_field(lua_State *L, const char *name, size_t length) {
  for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
    if (lua_type(L, -2) == LUA_TSTRING && lua_rawlen(L, -2) == length &&
        memcmp(lua_tostring(L, -2), name, length) == 0) {
      lua_remove(L, -2);
      return;
    }
  }
  lua_pushnil(L);
}

// Replaces the value on top of the stack with its __index metavalue. Returns false, with the stack
// unchanged, unless the value has a metatable.
static bool follow_index(lua_State *L) {
  if (!lua_getmetatable(L, -1)) return false;
  push_raw_field(L, "__index", strlen("__index"));
  lua_replace(L, -3);
  lua_pop(L, 1);
  return true;
}

// Replaces the value on top of the stack with its own or inherited field, or with nil.
static void select_field(lua_State *L, const char *name, size_t length) {
  int index = lua_gettop(L), depth = 0;
  do {
    if (!lua_istable(L, index)) continue;
    push_raw_field(L, name, length);
    if (!lua_isnil(L, -1)) break;
    lua_pop(L, 1);
  } while (++depth < MAX_INDEX_CHAIN_LENGTH && follow_index(L));
  if (lua_gettop(L) == index) lua_pushnil(L);
  lua_replace(L, index);
}

// Adds the own and inherited keys of the value on top of the stack that are names and start with
// `prefix`. Replaces that value.
static void add_fields(lua_State *L, const char *prefix, bool requires_function,
                       sonde__completions *out) {
  int depth = 0;
  do {
    if (!lua_istable(L, -1)) continue;
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
      if (lua_type(L, -2) != LUA_TSTRING || (requires_function && !lua_isfunction(L, -1))) continue;
      size_t length;
      const char *name = lua_tolstring(L, -2, &length);
      if (strncmp(name, prefix, strlen(prefix)) == 0 && sl_is_identifier(name, length))
        sonde__completions_add(out, name);
    }
  } while (++depth < MAX_INDEX_CHAIN_LENGTH && follow_index(L));
}

static void add_keywords(const char *prefix, sonde__completions *out) {
  for (size_t i = 0; i < sizeof keywords / sizeof *keywords; i++) {
    if (strncmp(keywords[i], prefix, strlen(prefix)) == 0) sonde__completions_add(out, keywords[i]);
  }
}

// Returns true if `input` ends inside a quoted string or a comment.
static bool ends_outside_code(const char *input) {
  char quote = '\0';
  for (; *input; input++) {
    if (!quote && strncmp(input, "--", 2) == 0) return true;
    if (quote && *input == '\\' && input[1]) {
      input++;
    } else if (*input == quote) {
      quote = '\0';
    } else if (!quote && (*input == '"' || *input == '\'')) {
      quote = *input;
    }
  }
  return quote != '\0';
}

// Returns the start of the name that ends at `end` in `input`. The name may be empty.
static const char *find_name_start(const char *input, const char *end) {
  static const char characters[] =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";
  while (end > input && strchr(characters, end[-1])) end--;
  return end;
}

// Returns true if `name` follows a "." or a ":" in `input`, other than the ".." operator.
static bool is_field_name(const char *input, const char *name) {
  if (name == input) return false;
  return name[-1] == ':' || (name[-1] == '.' && (name - 1 == input || name[-2] != '.'));
}

// Pushes the value in which to look up `name`: the globals, or the value of the path, such as
// "a.b.", that precedes `name` in `input`. Pushes nil if the path does not start with a global.
static void push_container(lua_State *L, const char *input, const char *name) {
  const char *segment = name;
  while (is_field_name(input, segment)) segment = find_name_start(input, segment - 1);
  lua_pushglobaltable(L);
  while (segment < name) {
    size_t length = strcspn(segment, ".:");
    select_field(L, segment, length);
    segment += length + 1;
  }
}

size_t sl_complete_name(void *state, const char *input, sonde__completions *out) {
  lua_State *L = state;
  if (ends_outside_code(input) || !lua_checkstack(L, LUA_MINSTACK)) return 0;
  const char *prefix = find_name_start(input, input + strlen(input));
  bool is_field = is_field_name(input, prefix);
  push_container(L, input, prefix);
  add_fields(L, prefix, is_field && prefix[-1] == ':', out);
  lua_pop(L, 1);
  if (!is_field) add_keywords(prefix, out);
  return strlen(prefix);
}
