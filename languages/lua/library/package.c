// The package library and `require`. The searchers and `require` have the package table as their
// upvalue.
#include "core/c_adapter.h"
#include "library/ffi.h"
#include "library/library.h"
#include "library/load.h"
#include <sonde/native.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// The default search paths match those of Debian's lua5.4, so that `require` finds Debian's Lua
// packages.
#define MAKE_LUA_PATHS(directory) directory "/?.lua;" directory "/?/init.lua"
static const char default_path[] =
    MAKE_LUA_PATHS("/usr/local/share/lua/5.4") ";" MAKE_LUA_PATHS("/usr/local/lib/lua/5.4") ";" //
    MAKE_LUA_PATHS("/usr/share/lua/5.4") ";" MAKE_LUA_PATHS(".");

#ifdef __aarch64__
#define TRIPLET "aarch64-linux-gnu"
#else
#define TRIPLET "x86_64-linux-gnu"
#endif
static const char default_c_path[] =
    "/usr/local/lib/lua/5.4/?.so;/usr/lib/" TRIPLET "/lua/5.4/?.so;/usr/lib/lua/5.4/?.so;"
    "/usr/local/lib/lua/5.4/loadall.so;./?.so";

// The result of a path search. `text` is the file name if `is_found`, and otherwise a message that
// lists the attempted paths.
typedef struct search_result {
  bool is_found;
  sonde_value text;
} search_result;

static sonde_value search_templates(sonde_frame *frame, const char *name, const char *templates,
                                    search_result *out) {
  sl_buffer attempted_paths;
  sl_buffer_init(&attempted_paths, frame);
  for (;;) {
    size_t length = strcspn(templates, ";");
    out->text = SL_TRY(sl_replace_substrings(frame, templates, length, "?", name));
    out->is_found = access(sl_as_string(out->text)->bytes, R_OK) == 0;
    if (out->is_found) return sonde_null();
    sl_buffer_add_c_string(&attempted_paths,
                           attempted_paths.length ? "\n\tno file '" : "no file '");
    sl_buffer_add_value(&attempted_paths, out->text);
    sl_buffer_add_byte(&attempted_paths, '\'');
    if (templates[length] == '\0') break;
    templates += length + 1;
  }
  out->text = SL_TRY(sl_buffer_finish(&attempted_paths));
  return sonde_null();
}

static sonde_value builtin_package_searchpath(sonde_frame *frame) {
  const char *name = SL_CHECK_C_STRING(frame, 1), *templates = SL_CHECK_C_STRING(frame, 2);
  const char *separator = SL_GET_C_STRING_OR(frame, 3, "."),
             *replacement = SL_GET_C_STRING_OR(frame, 4, "/");
  name =
      sl_as_string(SL_TRY(sl_replace_substrings(frame, name, strlen(name), separator, replacement)))
          ->bytes;
  search_result result;
  SL_TRY(search_templates(frame, name, templates, &result));
  return result.is_found ? result.text : SL_RETURN_VALUES(frame, sonde_null(), result.text);
}

// Returns the C function `symbol` from the library at `path`, or an error message. If `symbol` is
// "*", loads the library with global symbol visibility and returns true. Sets `*is_open` to whether
// the library was loaded.
static sonde_value load_c_function(sonde_frame *frame, const char *path, const char *symbol,
                                   bool *is_open) {
  bool is_link_only = *symbol == '*';
  sonde_error error = {};
  sonde_library *library;
  void *address;
  *is_open = sonde_library_open(frame, path, is_link_only, &library, &error) == SONDE_OK;
  if (*is_open && is_link_only) return sonde_boolean(true);
  if (*is_open && sonde_library_find(library, symbol, &address, &error) == SONDE_OK) {
    return sl_make_c_function(frame, (lua_CFunction)address, 0);
  }
  return sl_consume_error_message(frame, &error);
}

static sonde_value builtin_package_loadlib(sonde_frame *frame) {
  const char *path = SL_CHECK_C_STRING(frame, 1), *symbol = SL_CHECK_C_STRING(frame, 2);
  bool is_open;
  sonde_value loaded = SL_TRY(load_c_function(frame, path, symbol, &is_open));
  if (!sl_is_string(loaded)) return loaded;
  sonde_value stage = SL_TRY(sl_make_c_string(frame, is_open ? "init" : "open"));
  return SL_RETURN_VALUES(frame, sonde_null(), loaded, stage);
}

// Searchers

static sonde_value get_package_field(sonde_frame *frame, const char *name) {
  return sl_get_indexed_value(frame, sl_get_field(sl_get_upvalue(frame, 0)),
                              SL_TRY(sl_make_c_string(frame, name)));
}

// Searches the path in package[field] for the module named by the first `length` bytes of `name`.
static sonde_value search_module(sonde_frame *frame, const char *name, size_t length,
                                 const char *field, search_result *out) {
  sonde_value path = SL_TRY(get_package_field(frame, field));
  if (!sl_is_string(path)) return sl_raise_error(frame, "'package.%s' must be a string", field);
  const sl_string *stem =
      sl_as_string(SL_TRY(sl_replace_substrings(frame, name, length, ".", "/")));
  return search_templates(frame, stem->bytes, sl_as_string(path)->bytes, out);
}

static sonde_value raise_module_error(sonde_frame *frame, const char *name, sonde_value file,
                                      const char *reason) {
  return sl_raise_error(frame, "error loading module '%s' from file '%s':\n\t%s", name,
                        sl_as_string(file)->bytes, reason);
}

static sonde_value search_preload_table(sonde_frame *frame) {
  sonde_value name = SL_TRY(sl_check_string_and_count_steps(frame, 1));
  sonde_value preload =
      SL_TRY(sl_get_named_field(frame, sl_get_state(frame)->registry, "_PRELOAD"));
  sonde_value loader = SL_TRY(sl_get_indexed_value(frame, preload, name));
  // sonde.ffi is not stored in package.preload, which programs expect to be initially empty.
  if (sl_is_nil(loader) && strcmp(sl_as_string(name)->bytes, "sonde.ffi") == 0) {
    loader = SL_TRY(sl_make_native(frame, sl_open_ffi, 0));
  }
  if (sl_is_nil(loader)) {
    return sl_format_string(frame, "no field package.preload['%s']", sl_as_string(name)->bytes);
  }
  sonde_value origin = SL_TRY(sl_make_c_string(frame, ":preload:"));
  return SL_RETURN_VALUES(frame, loader, origin);
}

static sonde_value search_lua_path(sonde_frame *frame) {
  const char *name = SL_CHECK_C_STRING(frame, 1);
  search_result result = {};
  SL_TRY(search_module(frame, name, strlen(name), "path", &result));
  if (!result.is_found) return result.text;
  sonde_value loader = sl_load_file(frame, sl_as_string(result.text)->bytes, "bt", nullptr);
  if (sonde_completion_of(loader) == SONDE_ERROR && sl_is_string(sonde_payload(loader))) {
    return raise_module_error(frame, name, result.text, sl_as_string(loader)->bytes);
  }
  SL_TRY(loader);
  return SL_RETURN_VALUES(frame, loader, result.text);
}

// Like load_c_function, but loads from `file` the luaopen_* function of the module named by the
// first `length` bytes of `name`.
static sonde_value load_opener(sonde_frame *frame, sonde_value file, const char *name,
                               size_t length, bool *is_open) {
  const sl_string *stem =
      sl_as_string(SL_TRY(sl_replace_substrings(frame, name, length, ".", "_")));
  const sl_string *symbol =
      sl_as_string(SL_TRY(sl_format_string(frame, "luaopen_%s", stem->bytes)));
  return load_c_function(frame, sl_as_string(file)->bytes, symbol->bytes, is_open);
}

// Searches for module `name` in the C library named by the first `length` bytes of `name`.
static sonde_value search_c_library(sonde_frame *frame, const char *name, size_t length) {
  search_result result = {};
  SL_TRY(search_module(frame, name, length, "cpath", &result));
  if (!result.is_found) return result.text;

  // A hyphen separates the module name from a version. Try the part before the hyphen (the Lua 5.4
  // convention), then the part after it (the older convention).
  bool is_open = false;
  size_t prefix_length = strcspn(name, "-");
  sonde_value opener = SL_TRY(load_opener(frame, result.text, name, prefix_length, &is_open));
  if (sl_is_string(opener) && is_open && name[prefix_length]) {
    const char *suffix = name + prefix_length + 1;
    opener = SL_TRY(load_opener(frame, result.text, suffix, strlen(suffix), &is_open));
  }
  if (!sl_is_string(opener)) return SL_RETURN_VALUES(frame, opener, result.text);
  if (is_open && name[length]) {
    return sl_format_string(frame, "no module '%s' in file '%s'", name,
                            sl_as_string(result.text)->bytes);
  }
  return raise_module_error(frame, name, result.text, sl_as_string(opener)->bytes);
}

static sonde_value search_c_path(sonde_frame *frame) {
  const char *name = SL_CHECK_C_STRING(frame, 1);
  return search_c_library(frame, name, strlen(name));
}

// The all-in-one searcher: the C library of module "a" may also contain module "a.b".
static sonde_value search_c_root_library(sonde_frame *frame) {
  const char *name = SL_CHECK_C_STRING(frame, 1), *dot = strchr(name, '.');
  return dot ? search_c_library(frame, name, (size_t)(dot - name)) : sl_make_empty_results();
}

// Returns the loader of module `name`, and stores the searcher's second result in `origin`.
static sonde_value find_loader(sonde_frame *frame, sonde_value name, sonde_slot *origin) {
  sl_state *state = sl_get_state(frame);
  sonde_value searchers = SL_TRY(get_package_field(frame, "searchers"));
  if (searchers.type != SL_TABLE)
    return sl_raise_error(frame, "'package.searchers' must be a table");
  sonde_frame_add_root(frame, searchers);
  sl_buffer reasons;
  sl_buffer_init_rooted(&reasons, frame);

  sonde_value searcher;
  for (int64_t i = 1; !sl_is_nil(searcher = sl_table_get_integer(sl_as_table(searchers), i)); i++) {
    sonde_value results = SL_TRY(SL_CALL_FUNCTION(frame, searcher, name));
    sonde_value found = sl_get_first_result(state, results);
    if (sl_is_function(found)) {
      if (sl_expand_results(state, results) > 1)
        sonde_store(origin, sl_get_field(&state->results[1]));
      return found;
    }
    if (sl_is_string(found) || sl_is_number(found)) {
      sl_buffer_add_c_string(&reasons, "\n\t");
      sl_buffer_add_value(&reasons, found);
    }
  }
  const sl_string *list = sl_as_string(SL_TRY(sl_buffer_finish(&reasons)));
  return sl_raise_error(frame, "module '%s' not found:%s", sl_as_string(name)->bytes, list->bytes);
}

static sonde_value builtin_require(sonde_frame *frame) {
  sl_state *state = sl_get_state(frame);
  sonde_value name = SL_TRY(sl_check_string_and_count_steps(frame, 1)),
              loaded = sl_get_loaded_modules(state);
  sonde_frame_add_root(frame, loaded);
  sonde_value module = SL_TRY(sl_get_indexed_value(frame, loaded, name));
  if (sl_is_true(module)) return module;

  sonde_slot *origin = sonde_frame_add_root(frame, sonde_null());
  sonde_value loader = SL_TRY(find_loader(frame, name, origin));
  module =
      sl_get_first_result(state, SL_TRY(SL_CALL_FUNCTION(frame, loader, name, sonde_load(origin))));
  if (!sl_is_nil(module)) SL_TRY(sl_set_indexed_value(frame, loaded, name, module));
  module = SL_TRY(sl_get_indexed_value(frame, loaded, name)); // the loader may have set this entry
  if (sl_is_nil(module)) {
    module = sonde_boolean(true);
    SL_TRY(sl_set_indexed_value(frame, loaded, name, module));
  }
  return SL_RETURN_VALUES(frame, module, sonde_load(origin));
}

// Returns the value of the environment variable `versioned`, or else of `unversioned`, with
// `fallback` inserted at the first ";;". Returns `fallback` if neither variable is set, or if the
// registry's field LUA_NOENV is true.
static sonde_value get_configured_path(sonde_frame *frame, const char *versioned,
                                       const char *unversioned, const char *fallback) {
  const char *path = getenv(versioned);
  if (!path) path = getenv(unversioned);
  if (!path ||
      sl_is_true(SL_TRY(sl_get_named_field(frame, sl_get_state(frame)->registry, "LUA_NOENV"))))
    return sl_make_c_string(frame, fallback);
  const char *placeholder = strstr(path, ";;");
  if (!placeholder) return sl_make_c_string(frame, path);
  int prefix_length = placeholder == path ? 0 : (int)(placeholder - path) + 1;
  return sl_format_string(frame, "%.*s%s%s", prefix_length, path, fallback,
                          placeholder[2] ? placeholder + 1 : "");
}

static sonde_value make_searchers(sonde_frame *frame, sonde_value package) {
  static sonde_native_fn *const functions[] = {search_preload_table, search_lua_path, search_c_path,
                                               search_c_root_library};
  constexpr int64_t SEARCHER_COUNT = sizeof functions / sizeof *functions;
  sonde_value list = SL_TRY(sl_make_table(frame, SEARCHER_COUNT, 0));
  for (int64_t i = 0; i < SEARCHER_COUNT; i++) {
    sonde_value searcher = SL_TRY(sl_make_builtin(frame, "(package searcher)", functions[i], 1));
    sl_set_field(&((sl_native *)sonde_as_pointer(searcher))->upvalues[0], package);
    SL_TRY(sl_set_raw_value(frame, sl_as_table(list), sonde_integer(i + 1), searcher));
  }
  return list;
}

sonde_value sl_open_package(sonde_frame *frame) {
  static const sl_function_entry functions[] = {
      SL_BUILTIN("package.loadlib", builtin_package_loadlib, nullptr),
      SL_BUILTIN("package.searchpath", builtin_package_searchpath, nullptr),
      {}};
  static const sl_function_entry globals[] = {SL_BUILTIN("require", builtin_require, nullptr), {}};
  sonde_value library = SL_TRY(sl_make_library(frame, functions, 6));
  sl_table *package = sl_as_table(library);
  SL_TRY(sl_add_functions(frame, sl_as_table(SL_TRY(sl_check_globals(frame))), globals, library));

  SL_TRY(
      sl_set_named_field(frame, package, "preload", sl_ensure_registry_table(frame, "_PRELOAD")));
  SL_TRY(sl_set_named_field(frame, package, "loaded", sl_ensure_registry_table(frame, "_LOADED")));
  SL_TRY(sl_set_named_field(frame, package, "searchers", make_searchers(frame, library)));
  SL_TRY(sl_set_named_field(frame, package, "config", sl_make_c_string(frame, "/\n;\n?\n!\n-\n")));
  SL_TRY(sl_set_named_field(frame, package, "path",
                            get_configured_path(frame, "LUA_PATH_5_4", "LUA_PATH", default_path)));
  SL_TRY(
      sl_set_named_field(frame, package, "cpath",
                         get_configured_path(frame, "LUA_CPATH_5_4", "LUA_CPATH", default_c_path)));
  return library;
}
