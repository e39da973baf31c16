// A host that calls the C API from outside any Lua call, and prints what it observes. It is built
// against stock Lua, whose output is the expected output; see tests/hosts/api.c.
#ifndef SONDE_TESTS_API_HOST_H
#define SONDE_TESTS_API_HOST_H

#include <lauxlib.h>
#include <lualib.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

// A topic runs in several configurations, and `L` has an empty stack and the standard libraries.
typedef void topic_fn(lua_State *L);
topic_fn run_stack_topic, run_values_topic, run_tables_topic, run_operators_topic,
    run_auxiliary_topic, run_calls_topic, run_chunks_topic, run_coroutines_topic, run_debug_topic,
    run_builtins_topic;

// A scenario creates its own states, and runs once. It may end the process.
typedef void scenario_fn(const char *argument);
scenario_fn run_libraries_scenario, run_streams_scenario, run_collector_scenario,
    run_warnings_scenario, run_close_scenario, run_main_resume_scenario, run_panic_scenario,
    run_exit_scenario, run_threads_scenario;

extern jmp_buf panic_jump_buffer;

// Returns a state with the standard libraries, whose panic function jumps to `panic_jump_buffer`.
lua_State *open_state(void);

// Runs the Lua code `text`, which must succeed, and leaves its results on the stack.
void run_chunk(lua_State *L, const char *text);

// Pushes the Lua code `text` as a function. Its chunk name is "=chunk".
void push_chunk(lua_State *L, const char *text);

// Prints the entries of the stack and a newline, without changing the stack.
void print_stack(lua_State *L);

void print_integer(long long value);
void print_number(double value);
void print_string(const char *value);

// Prints `statement`, executes it, and prints the stack of `L`.
#define TRACE(statement) (printf("%s ", #statement), (statement), print_stack(L))

// Like TRACE, but also prints the value of `expression`.
#define TRACE_VALUE(expression)             \
  (printf("%s ", #expression),              \
   _Generic((expression),                   \
       double: print_number,                \
       const char *: print_string,          \
       default: print_integer)(expression), \
   print_stack(L))

// Like TRACE, for a statement that causes a panic. Clears the stack afterward.
#define TRACE_PANIC(statement)                            \
  do {                                                    \
    if (setjmp(panic_jump_buffer) == 0) TRACE(statement); \
    finish_panic(L);                                      \
  } while (false)
void finish_panic(lua_State *L);

#endif
