#include "compiler/code_cache.h"
#include "runtime/fiber.h"
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <utlist.h>

constexpr size_t CACHE_LINE_SIZE = 64;

sonde__code *sonde__code_new(struct sonde__tier *tier, sonde__unit *unit) {
  sonde__code *self = calloc(1, sizeof *self);
  if (!self) return nullptr;
  self->use.code = self->loop_code.code = self;
  self->tier = tier;
  self->name = sonde__describe_unit(unit->root, unit->loop);
  self->unit = unit;
  return unit->pending_code = self;
}

static void delete_code_list(sonde__code *list) {
  sonde__code *code, *next_code;
  LL_FOREACH_SAFE(list, code, next_code) {
    sonde__release_callback *callback, *next;
    LL_FOREACH_SAFE(code->release_callbacks, callback, next) {
      callback->release(callback->data);
      free(callback);
    }
    sonde__unwind_info_unregister(code->unwind_info);
    if (code->mapping) munmap(code->mapping, code->mapping_size);
    sonde__saved_profile *saved, *next_saved;
    LL_FOREACH_SAFE(code->profiles, saved, next_saved) {
      free(saved);
    }
    free(code);
  }
}

bool sonde__code_save_profile(sonde__code *self, const sonde_root *root, const sonde_node *node) {
  sonde__saved_profile *saved = malloc(sizeof *saved);
  if (!saved) return false;
  *saved = (sonde__saved_profile){self->profiles, root, node, sonde__load_profile(node)};
  self->profiles = saved;
  return true;
}

bool sonde__code_add_dependency(sonde__code *self, sonde_root *root) {
  sonde__unit *owner = sonde__get_or_create_unit(root, nullptr);
  sonde__code_dependency *dependency = owner ? malloc(sizeof *dependency) : nullptr;
  if (!dependency) return false;
  *dependency = (sonde__code_dependency){.code = self, .owner = owner};
  DL_APPEND(owner->dependencies, dependency);
  LL_PREPEND2(self->dependencies, dependency, next_of_code);
  return true;
}

bool sonde__code_add_release_callback(sonde__code *self, void (*release)(void *data), void *data) {
  sonde__release_callback *callback = malloc(sizeof *callback);
  if (!callback) return false;
  *callback = (sonde__release_callback){self->release_callbacks, release, data};
  self->release_callbacks = callback;
  return true;
}

bool sonde__code_map(sonde__code *self, const void *bytes, size_t size,
                     const sonde__code_layout *layout) {
  size_t page_size = (size_t)getpagesize();
  size_t mapping_size = (size + page_size - 1) / page_size * page_size;
  char *mapping =
      mmap(nullptr, mapping_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return false;
  self->mapping = mapping;
  self->mapping_size = mapping_size;

  // Align the code to the end of the mapping, so that small functions use different cache sets.
  char *start = mapping + (mapping_size - size) / CACHE_LINE_SIZE * CACHE_LINE_SIZE;
  memcpy(start, bytes, size);
  __builtin___clear_cache(start, start + size);
  self->entry = start + layout->entry_offset;
  if (mprotect(mapping, mapping_size, PROT_READ | PROT_EXEC) != 0) return false;
  self->unwind_info = sonde__unwind_info_register(start, layout, self->name.text);
  return true;
}

// Redirects execution of `unit` to `code`, or to the interpreter if `code` is nullptr.
static void set_unit_entry(const sonde__unit *unit, sonde__code *code) {
  if (!unit->loop) {
    sonde__entry_fn *entry = code ? (sonde__entry_fn *)code->entry : sonde__enter_root;
    // The release store pairs with the acquire load in sonde__call_entry.
    __atomic_store_n(&unit->root->entry, entry, __ATOMIC_RELEASE);
    return;
  }
  // The release store pairs with the acquire load of `code` in the loop node.
  // `iterations_until_hot` only determines when that load runs, so its store can be relaxed.
  atomic_store_explicit(&unit->loop->code, code ? &code->loop_code : nullptr, memory_order_release);
  __atomic_store_n(&unit->loop->iterations_until_hot, 0, __ATOMIC_RELAXED);
}

void sonde__code_install(sonde__code *self, sonde__sweeper *sweeper) {
  sonde__unit *unit = self->unit;
  sonde__code *replaced = unit->installed_code;
  self->loop_code.run = (sonde_execute_fn *)self->entry;
  unit->installed_code = self;
  unit->pending_code = nullptr;
  unit->decayed_count = 0;
  set_unit_entry(unit, self);
  if (!replaced) return;
  unit->recompilation_count++;
  replaced->unit = nullptr;
  // `replaced` keeps its dependencies, because it may still be running.
  sonde__sweeper_add(sweeper, replaced);
}

static void remove_dependencies(sonde__code *self) {
  sonde__code_dependency *dependency, *next;
  LL_FOREACH_SAFE2(self->dependencies, dependency, next, next_of_code) {
    DL_DELETE(dependency->owner->dependencies, dependency);
    free(dependency);
  }
  self->dependencies = nullptr;
}

void sonde__code_invalidate(sonde__code *self, sonde__sweeper *sweeper) {
  // A relaxed store is sufficient: the interrupt that follows a tree change publishes `is_invalid`.
  __atomic_store_n(&self->is_invalid, true, __ATOMIC_RELAXED);
  remove_dependencies(self);
  sonde__unit *unit = self->unit;
  if (!unit) return;
  self->unit = nullptr;
  unit->decayed_count = 0;
  if (unit->pending_code == self) {
    unit->pending_code = nullptr;
    return;
  }
  unit->installed_code = nullptr;
  set_unit_entry(unit, nullptr);
  sonde__sweeper_add(sweeper, self);
}

// Reclamation of retired code

void sonde__sweeper_add(sonde__sweeper *self, sonde__code *code) {
  LL_PREPEND(self->retired, code);
  self->has_new_retired_code = true;
}

static void mark_frame_code(void *, sonde_frame *frame) {
  for (const sonde__code_use *use = frame->code; use; use = use->outer) use->code->is_in_use = true;
}

static void mark_thread_code(sonde__action *, sonde__thread *thread) {
  sonde__visit_frames(thread, mark_frame_code, nullptr);
}

static void finish_sweep(sonde__action *action) {
  sonde__sweeper *self = (sonde__sweeper *)action;
  sonde__code *unused = nullptr, *code, *next;
  pthread_mutex_lock(&self->shared_state->tree_lock);
  LL_FOREACH_SAFE(self->candidates, code, next) {
    if (code->is_in_use) {
      LL_PREPEND(self->retired, code);
    } else {
      remove_dependencies(code);
      LL_PREPEND(unused, code);
    }
  }
  self->candidates = nullptr;
  bool needs_sweep = sonde__sweeper_prepare(self);
  pthread_mutex_unlock(&self->shared_state->tree_lock);
  delete_code_list(unused);
  if (needs_sweep) sonde__sweeper_start(self);
}

bool sonde__sweeper_prepare(sonde__sweeper *self) {
  if (!self->has_new_retired_code || self->candidates) return false;
  self->candidates = self->retired;
  self->retired = nullptr;
  self->has_new_retired_code = false;
  for (sonde__code *code = self->candidates; code; code = code->next) code->is_in_use = false;
  return true;
}

void sonde__sweeper_start(sonde__sweeper *self) {
  self->action = (sonde__action){.on_thread = mark_thread_code, .on_done = finish_sweep};
  sonde__submit_shared_action(self->shared_state, &self->action);
}

void sonde__sweeper_destroy(sonde__sweeper *self) {
  delete_code_list(self->retired);
}
