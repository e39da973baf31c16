// The protocol between the host and the worker. Both come from the same build and run on the same
// machine, so messages are plain structs.
//
// The host sends the symbols and each module once. For each compilation, it sends the options and
// the snapshot: regions, inlined calls and a unit descriptor. The worker reports the start of each
// phase, optionally sends graphs, and finishes with the code, a bailout or a failure. A saved
// snapshot is a file of the host's messages.
#ifndef SONDE_COMPILER_PROTOCOL_H
#define SONDE_COMPILER_PROTOCOL_H

#include <stdint.h>

static constexpr uint32_t SONDE__PROTOCOL_VERSION = 4;

typedef enum sonde__message_type : uint64_t {
  SONDE__MESSAGE_SYMBOL,    // the body is the name of the C library function at `address`
  SONDE__MESSAGE_ADDRESSES, // the body is the address table of the next module
  SONDE__MESSAGE_MODULE,    // the body is LLVM bitcode
  SONDE__MESSAGE_OPTIONS,   // the body is a sonde__compile_options
  SONDE__MESSAGE_REGION,    // the body is a copy of the constant bytes at `address`
  SONDE__MESSAGE_CALLS,     // the body is an array of sonde__inlined_call_entry
  SONDE__MESSAGE_UNIT,      // the body is a sonde__unit_descriptor; starts the compilation

  SONDE__MESSAGE_READY,        // sent once at startup; `address` is SONDE__PROTOCOL_VERSION
  SONDE__MESSAGE_PHASE,        // `address` is the index of the phase that begins
  SONDE__MESSAGE_GRAPH,        // the body is an encoded graph; see dump/graph_encoder.h
  SONDE__MESSAGE_LAYOUT,       // the body is the sonde__code_layout of the code that follows
  SONDE__MESSAGE_CODE,         // the body is position-independent code
  SONDE__MESSAGE_BAILOUT,      // the body is the bailout reason
  SONDE__MESSAGE_MEMORY_LIMIT, // the memory limit was exceeded; the worker exits
  SONDE__MESSAGE_CRASH_REPORT, // the body is a stack trace; a failure or the exit follows
  SONDE__MESSAGE_FAILURE,      // the body is the error message; the worker exits
} sonde__message_type;

// The phases in execution order; worker/phases.c implements them.
// clang-format off
#define SONDE__FOR_EACH_PHASE(X)                                                                      \
  X(EVALUATE, "evaluate") X(SIMPLIFY, "simplify") X(EARLY_CSE, "early-cse")                   \
  X(COMBINE, "combine") X(PRUNE, "prune") X(CLEAN_UP, "clean-up") X(GENERATE, "generate")     \
  X(LINK, "link")
// clang-format on

#define SONDE__DECLARE_PHASE(name, text) SONDE__PHASE_##name,
typedef enum sonde__phase : uint32_t {
  SONDE__FOR_EACH_PHASE(SONDE__DECLARE_PHASE) SONDE__PHASE_COUNT,
  SONDE__NO_PHASE,
  SONDE__PHASE_BAILOUT, // only as `crash_phase`: bail out immediately
} sonde__phase;

static inline const char *sonde__phase_to_string(uint64_t phase) {
#define SONDE__DEFINE_PHASE_NAME(name, text) text,
  static const char *const names[] = {SONDE__FOR_EACH_PHASE(SONDE__DEFINE_PHASE_NAME)};
  return phase < SONDE__PHASE_COUNT ? names[phase] : "none";
}

// Precedes a message body of `size` bytes.
typedef struct sonde__message_header {
  sonde__message_type type;
  uint64_t address;
  uint64_t size;
} sonde__message_header;

// Byte ranges within the body of SONDE__MESSAGE_CODE.
typedef struct sonde__code_layout {
  uint64_t entry_offset, entry_size;       // the unit's function
  uint64_t eh_frame_offset, eh_frame_size; // its unwind table, including the terminator
} sonde__code_layout;

// A call to inline. ID 0 represents the compilation unit itself.
typedef struct sonde__inlined_call_entry {
  uint64_t id;
  uint64_t caller_id; // the `id` of the enclosing inlined call
  uint64_t site, root;
} sonde__inlined_call_entry;

// The options of one compilation. They are separate from the snapshot, because a diagnostic retry
// sends the same snapshot with different options.
typedef struct sonde__compile_options {
  uint64_t memory_limit; // in bytes; 0 for no limit
  sonde__phase crash_phase;
  uint16_t verifies_ir;
  uint16_t sends_graphs;
} sonde__compile_options;

typedef struct sonde__unit_descriptor {
  uint64_t function;       // sonde__enter_root or sonde__run_iterations
  uint64_t root_or_loop;   // the constant argument of `function`
  uint64_t code_use;       // address of the code's sonde__code_use
  uint64_t invalid_flag;   // address of a byte that becomes nonzero on invalidation
  uint64_t on_deoptimize;  // address of the sonde__deoptimize_fn for deoptimized exits
  uint64_t watched_events; // see sonde__get_watch_mask
  uint32_t is_loop;
  uint32_t is_speculative; // if 0, sonde_deoptimize is a no-op
} sonde__unit_descriptor;

#endif
