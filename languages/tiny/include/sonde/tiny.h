// Tiny, the tutorial language. Copy it as the starting point for a new language.
//
//   # A comment runs to the end of its line.
//   function fib(n) {
//     if n < 2 { return n; } else { return fib(n - 1) + fib(n - 2); }
//   }
//   let i = 0;
//   while i < 10 {
//     print "fib(" + i + ") = " + fib(i);
//     i = i + 1;
//   }
//   exit 0;
//
// Values are 64-bit integers, strings (single-line, with no escapes), and null, which is the result
// of a function without `return`. The operators, by increasing precedence, are == != < <= > >=,
// then + -, then * / %, then unary -. Comparisons return 1 or 0, and only 0 and null are false.
// Overflow is an error. If either operand is a string, + concatenates.
//
// Functions are defined at the top level, in any order, and can access only their own variables.
// Runs therefore share no mutable state, and any number of threads may run one program
// concurrently.
//
// `halt;` has no effect, except that an attached debugger suspends there.
//
// The builtins c_call, c_read, c_write and c_field call C functions and access C memory, and
// `&name` passes a function to C as a callback; see docs/native-calls.md.
//
// Tiny has no garbage collector. Functions and strings are freed with their context, and a program
// raises an error when the context's strings would exceed 64 MiB.
#ifndef SONDE_TINY_H
#define SONDE_TINY_H

#include <sonde/base.h>

SONDE_BEGIN_C

extern const sonde_language sonde_tiny;

SONDE_END_C

#endif
