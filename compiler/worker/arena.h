// A region allocator: arena_destroy frees all allocations at once.
#ifndef SONDE_WORKER_ARENA_H
#define SONDE_WORKER_ARENA_H

#include <obstack.h>
#include <stddef.h>

typedef struct obstack memory_arena;

void arena_init(memory_arena *self);
void arena_destroy(memory_arena *self);
void *arena_allocate(memory_arena *self, size_t size); // returns zero-filled memory
void *arena_copy(memory_arena *self, const void *bytes, size_t size);

#define ARENA_NEW(arena, type) ((type *)arena_allocate(arena, sizeof(type)))
#define ARENA_NEW_ARRAY(arena, type, count) ((type *)arena_allocate(arena, sizeof(type) * (count)))

#endif
