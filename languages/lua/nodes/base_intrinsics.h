// Fast paths of the base library functions; see sl_fast_path_fn. They are compiled with the node
// files so that the JIT can inline them.
#ifndef SL_BASE_INTRINSICS_H
#define SL_BASE_INTRINSICS_H

#include "core/object.h"

// The following five fast paths fall back only for invalid arguments or, for `rawget` and
// `rawequal`, for a long string operand, whose comparison costs steps.
sl_fast_path_fn sl_try_fast_type, sl_try_fast_getmetatable, sl_try_fast_rawget,
    sl_try_fast_rawequal, sl_try_fast_rawlen;

sl_fast_path_fn sl_try_fast_setmetatable, sl_try_fast_assert, sl_try_fast_select,
    sl_try_fast_tonumber, sl_try_fast_tostring;

#endif
