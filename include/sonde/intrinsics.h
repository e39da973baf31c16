// Compiler intrinsics and attributes for node code.
//
// The compiler uses the same C code as the interpreter. It partially evaluates a node's execute
// function with the node as a constant: non-atomic loads from the memory of the node's root are
// constant-folded, children and every function defined in a node file are inlined, and the residual
// code is compiled to machine code. A field that compiled code must read or write at run time must
// be accessed atomically; relaxed ordering is sufficient and has no cost.
//
// Ownership: every argument is borrowed.
// Threads:   the thread that is executing the node.
// Errors:    none.
#ifndef SONDE_INTRINSICS_H
#define SONDE_INTRINSICS_H

#include <sonde/base.h>

SONDE_BEGIN_C

// An intrinsic's body defines its behavior in the interpreter. In bitcode it is a weak symbol,
// which prevents inlining, so that the partial evaluator can substitute its own implementation.
#ifdef SONDE_BITCODE
#define SONDE__INTRINSIC __attribute__((weak))
#define SONDE__PURE_INTRINSIC __attribute__((weak, const))
#else
#define SONDE__INTRINSIC SONDE_INLINE
#define SONDE__PURE_INTRINSIC SONDE_INLINE
#endif

// Compiled code calls a function with this attribute instead of inlining it. Functions outside node
// files do not need it. The compiler assumes that such a call may write any memory, unless the
// function is [[gnu::pure]], [[gnu::const]], SONDE_NO_VISIBLE_EFFECTS or SONDE_ALLOCATOR.
#define SONDE_BOUNDARY __attribute__((noinline))

// Marks a function that is safe to call twice, and whose writes node code either never reads or
// reads with atomic loads: it fills a cache, for example. Compiled code keeps values in registers
// across the call, and may repeat it when it deoptimizes. Only Sonde's partial evaluator reads this
// annotation. Unlike [[gnu::pure]], it does not permit the C compiler to remove or merge calls.
#ifdef SONDE_BITCODE
#define SONDE_NO_VISIBLE_EFFECTS __attribute__((annotate("sonde-no-visible-effects")))
#else
#define SONDE_NO_VISIBLE_EFFECTS
#endif

// Marks a function that returns newly allocated, pointer-aligned memory and writes no other memory
// that node code reads. Compiled code keeps loaded values cached across the call.
#define SONDE_ALLOCATOR __attribute__((noinline, malloc, assume_aligned(8)))

// Returns false in the interpreter and true in compiled code. Both paths must compute the same
// result.
SONDE__PURE_INTRINSIC bool sonde_is_compiled(void) {
  return false;
}

// Marks the following code as a cold path that is not compiled. The rest of the activation runs in
// the interpreter, and repeated deoptimization causes recompilation, so the code that leads here
// should update the node's profile (see sonde_profile_add_state). Has no effect in the interpreter.
//
// If there has been no side effect since the start of a statement or child, the interpreter
// re-executes that statement or child from its start. Loads, pure calls and SONDE_ALLOCATOR calls
// are not side effects.
SONDE__INTRINSIC void sonde_deoptimize(void) {}

// Loads a pointer that another thread may replace under the tree lock. In compiled code the result
// is the pointer's value at compile time.
SONDE__INTRINSIC void *sonde_constant_pointer(const void *field) {
  // Pairs with the release store that published the pointer in `field`.
  return __atomic_load_n((void *const *)field, __ATOMIC_ACQUIRE);
}

// A loop from 0 to `count` that the compiler fully unrolls, so `count` must be constant during
// partial evaluation. Use it for every loop over children. `index` is constant only on paths that
// continue to another iteration: after a `return` or `break`, the paths of all iterations have
// merged.
#define SONDE_EACH(index, count) \
  for (uint32_t index = 0; (index) < (count); (index) = sonde__increment_index(index))

SONDE__PURE_INTRINSIC uint32_t sonde__increment_index(uint32_t index) {
  return index + 1;
}

// Returns true if the running code is invalidated or has deoptimized; false in the interpreter.
SONDE__INTRINSIC bool sonde__is_deoptimizing(void) {
  return false;
}

// Returns the SONDE__WATCH_* bits that may be set: all bits in the interpreter, and in compiled
// code the bits that were set at compile time. A change to the bit for calls, allocations, samples
// or steps invalidates all compiled code.
SONDE__PURE_INTRINSIC uint32_t sonde__get_watch_mask(void) {
  return UINT32_MAX;
}

// Returns true if the compilation has reached its size limit, in which case the interpreter runs
// the remaining statements. Returns false in the interpreter.
SONDE__PURE_INTRINSIC bool sonde__is_size_limit_reached(uint32_t index) {
  (void)index; // the dependency on `index` prevents hoisting the call out of its loop
  return false;
}

SONDE_END_C

#endif
