// The loop node. It polls, counts iterations for hotness, and performs on-stack replacement at
// iteration boundaries, where all loop state is in the frame.
#ifndef SONDE_RUNTIME_LOOP_H
#define SONDE_RUNTIME_LOOP_H

#include <sonde/root.h>
#include <stdatomic.h>

// The fields of a loop's compiled code that the loop node reads.
typedef struct sonde__loop_code {
  sonde_execute_fn *run; // the compiled specialization of sonde__run_iterations
  struct sonde__code *code;
} sonde__loop_code;

typedef struct sonde__loop {
  sonde_node base;
  sonde_child iteration;
  uint32_t live_slots;
  uint32_t iterations_until_hot;  // atomic: iterations until the interpreter checks `code`
  sonde__loop_code *_Atomic code; // replaced code is freed only after every thread has polled
  struct sonde__unit *unit;       // owned by the compiler
} sonde__loop;

// Runs iterations until the loop ends or the running code deoptimizes. The compiler specializes
// this function to compile a loop.
sonde_execute_fn sonde__run_iterations;

#endif
