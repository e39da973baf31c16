// Keeps every engine usable in a forked child, although other threads were using it in the parent.
// The child must not use a context that another thread was in.
#ifndef SONDE_RUNTIME_FORK_H
#define SONDE_RUNTIME_FORK_H

#include <sonde/engine.h>

// While `engine` is registered, `fork` acquires its locks. Register it before creating its tools:
// their `pthread_atfork` handlers then run first, and may still call the engine.
void sonde__fork_register_engine(sonde_engine *engine);
void sonde__fork_unregister_engine(sonde_engine *engine);

// Calls `visit` for each registered engine, unless another thread is using the list of engines. A
// thread that calls `exit` may hold a lock for which that thread waits.
void sonde__try_visit_engines(void (*visit)(sonde_engine *engine));

#endif
