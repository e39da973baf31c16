// setjmp and longjmp for the C API, which sets a jump target at every call of a C function.
#ifndef SL_JUMP_H
#define SL_JUMP_H

// The compiler's built-ins save three words inline. They cannot be used with a sanitizer, which
// must intercept each jump, and clang does not have them on every architecture. SL_LONG_JUMP must
// not be in the same function as SL_SET_JUMP.
#if defined(__x86_64__) && !__has_feature(address_sanitizer) && !__has_feature(thread_sanitizer)
typedef void *sl_jump_buffer[5];
#define SL_SET_JUMP(buffer) __builtin_setjmp(buffer)
#define SL_LONG_JUMP(buffer) __builtin_longjmp(buffer, 1)
#else
#include <setjmp.h>
typedef jmp_buf sl_jump_buffer;
#define SL_SET_JUMP(buffer) _setjmp(buffer)
#define SL_LONG_JUMP(buffer) _longjmp(buffer, 1)
#endif

#endif
