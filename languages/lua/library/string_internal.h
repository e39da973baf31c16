// Declarations shared by the source files of the string library.
#ifndef SL_STRING_INTERNAL_H
#define SL_STRING_INTERNAL_H

#include "library/library.h"

// The maximum result size of string.rep and string.packsize, in bytes. Programs expect a larger
// size to raise an error instead of allocating gigabytes.
static constexpr size_t SL_MAX_RESULT_SIZE = INT32_MAX;

sonde_native_fn sl_builtin_string_format;
sonde_native_fn sl_builtin_string_pack, sl_builtin_string_packsize, sl_builtin_string_unpack;

// Adds find, match, gmatch and gsub to `library`. Returns `library`, or the memory error.
sonde_value sl_add_search_functions(sonde_frame *frame, sl_table *library);

// Installs the string metatable, with `library` as its __index. Returns null or the memory error.
sonde_value sl_open_string_metatable(sonde_frame *frame, sonde_value library);

#endif
