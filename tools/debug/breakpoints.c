// Breakpoint management. A position or function breakpoint has two bindings with the same filter:
// the *trap* receives execution events, and the *locator* receives load events. For a position
// breakpoint, the engine binds both to the nearest site, and rebinds them when nearer code is
// loaded.
#include "breakpoint.h"
#include <stdckdint.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

sonde__breakpoint *sonde__breakpoint_find(const sonde_debugger *session, uint32_t id) {
  sonde__breakpoint *self;
  DL_SEARCH_SCALAR(session->breakpoints, self, id, id);
  return self;
}

static sonde_tags get_breakpoint_tags(const sonde_debugger *session,
                                      const sonde_breakpoint_info *info) {
  if (info->kind == SONDE_BREAK_AT_HALT) return session->halt_tag;
  if (info->kind == SONDE_BREAK_AT_FUNCTION) return SONDE_TAG_ROOT;
  return info->column ? SONDE_TAG_STATEMENT | SONDE_TAG_CALL : SONDE_TAG_STATEMENT;
}

// Returns the filter that selects the sites of the breakpoint `info`. The filter borrows
// `hook->target` and the array `sources`, which must have 2 elements.
static sonde_filter make_breakpoint_filter(sonde__hook *hook, const sonde_breakpoint_info *info,
                                           sonde_source **sources) {
  sonde_filter filter = {.tags = get_breakpoint_tags(hook->session, info),
                         .predicate_data = hook->target};
  if (info->kind == SONDE_BREAK_AT_FUNCTION) {
    filter.root_name = sonde__function_matches;
    filter.skip_internal = true;
  } else if (info->kind == SONDE_BREAK_AT_POSITION) {
    filter.nearest = (sonde_nearest){info->line, info->column, info->is_after, filter.tags};
    sources[0] = info->source;
    sources[1] = nullptr;
    filter.sources = info->source ? sources : nullptr;
    filter.predicate = info->source ? nullptr : sonde__path_matches;
  }
  return filter;
}

bool sonde__breakpoint_matches_location(const sonde_debugger *session,
                                        const sonde__breakpoint *self,
                                        const sonde__suspend_location *location) {
  const sonde_breakpoint_info *info = &self->info;
  const sonde_site *site = location->site;
  if (info->kind == SONDE_BREAK_AT_ERROR) {
    return location->phase == SONDE__PHASE_RAISE &&
           (location->is_caught ? info->on_caught : info->on_uncaught);
  }
  if (!site || !(site->tags & get_breakpoint_tags(session, info))) return false;
  if (info->is_after != (location->phase == SONDE__PHASE_EXIT)) return false;
  if (info->kind == SONDE_BREAK_AT_HALT) return true;
  if (info->kind == SONDE_BREAK_AT_FUNCTION) {
    return sonde__function_matches(self->target, sonde_root_name(site->root));
  }
  sonde_section section = site->section;
  if (section.start != self->section.start || section.length != self->section.length) return false;
  return section.source == self->section.source ||
         (!info->source && sonde__path_matches(self->target, section.source));
}

static sonde_status attach_trap(sonde_debugger *session, sonde__breakpoint *self,
                                sonde_error *error) {
  sonde__hook *hook = sonde__hook_new(session, self->target);
  if (!hook) return sonde__set_out_of_memory_error(error, "a breakpoint's trap");
  hook->breakpoint_id = self->id;
  sonde_status status;
  if (self->info.kind == SONDE_BREAK_AT_ERROR) {
    sonde_raise_listener listener = {sonde__debug_on_raise, sonde__hook_release, hook};
    status = sonde_attach_raise_listener(session->instrumenter, nullptr, &listener, &hook->binding,
                                         error);
  } else {
    sonde_source *sources[2];
    sonde_filter filter = make_breakpoint_filter(hook, &self->info, sources);
    sonde_listener listener = {.on_enter = self->info.is_after ? nullptr : sonde__debug_on_enter,
                               .on_exit = self->info.is_after ? sonde__debug_on_exit : nullptr,
                               .on_release = sonde__hook_release,
                               .data = hook};
    status =
        sonde_attach_listener(session->instrumenter, &filter, &listener, &hook->binding, error);
  }
  return sonde__hook_finish_attach(hook, status, &self->trap);
}

// Attaches the breakpoint's trap if the breakpoint is enabled and its kind is active; otherwise
// disposes the trap.
static sonde_status update_trap(sonde_debugger *session, sonde__breakpoint *self,
                                sonde_error *error) {
  if (self->is_enabled && !session->is_inactive[self->info.kind]) {
    return self->trap ? SONDE_OK : attach_trap(session, self, error);
  }
  sonde__hook_dispose(&self->trap);
  return SONDE_OK;
}

// Location resolution

static void on_section_load(void *data, const sonde_event *event) {
  const sonde__hook *hook = data;
  sonde_debugger *session = hook->session;
  sonde_section section = event->site->section;
  pthread_mutex_lock(&session->lock);
  sonde__breakpoint *self = sonde__breakpoint_find(session, hook->breakpoint_id);
  bool has_moved = self && (!self->section.source || self->section.start != section.start);
  if (self) {
    sonde_source_retain(section.source);
    sonde_source_release(self->section.source);
    self->section = section;
  }
  pthread_mutex_unlock(&session->lock);
  if (has_moved && session->config.on_bound) {
    sonde_breakpoint_read(session, hook->breakpoint_id, session->config.on_bound,
                          session->config.data);
  }
}

// Attaches the locator of breakpoint `id`. The caller must not hold the session lock: attaching
// reports already loaded code synchronously, which calls `on_bound`.
static sonde_status attach_locator(sonde_debugger *session, uint32_t id,
                                   const sonde_breakpoint_info *info, const char *target,
                                   sonde_error *error) {
  sonde__hook *hook = sonde__hook_new(session, target), *orphaned_hook = nullptr;
  if (!hook) return sonde__set_out_of_memory_error(error, "a breakpoint's locator");
  hook->breakpoint_id = id;
  sonde_source *sources[2];
  sonde_filter filter = make_breakpoint_filter(hook, info, sources);
  sonde_section_listener listener = {.on_load = on_section_load,
                                     .on_release = sonde__hook_release,
                                     .data = hook,
                                     .include_existing = true};
  sonde_status status = sonde_attach_section_listener(session->instrumenter, &filter, &listener,
                                                      &hook->binding, error);
  pthread_mutex_lock(&session->lock);
  sonde__breakpoint *self = sonde__breakpoint_find(session, id);
  status = sonde__hook_finish_attach(hook, status, self ? &self->locator : &orphaned_hook);
  sonde__hook_dispose(&orphaned_hook);
  pthread_mutex_unlock(&session->lock);
  return status;
}

// Creation and removal

static sonde_status reject_breakpoint(const char *reason, sonde_error *error) {
  return sonde_error_set(error, SONDE_BAD_ARGUMENT, "invalid breakpoint: %s", reason);
}

static sonde_status validate_position(const sonde_breakpoint_info *info, sonde_error *error) {
  if (!info->source && !(info->path && *info->path))
    return reject_breakpoint("`source` or `path` is required", error);
  if (info->line == 0 || info->line >= INT32_MAX) {
    return sonde_error_set(error, SONDE_BAD_ARGUMENT,
                           "invalid breakpoint: `line` must be from 1 to %d, got %u", INT32_MAX - 1,
                           info->line);
  }
  if (info->column >= INT32_MAX) {
    return sonde_error_set(error, SONDE_BAD_ARGUMENT,
                           "invalid breakpoint: `column` must be at most %d, got %u", INT32_MAX - 1,
                           info->column);
  }
  return SONDE_OK;
}

static sonde_status validate_breakpoint_info(const sonde_breakpoint_info *info,
                                             sonde_error *error) {
  if (info->is_after && info->kind != SONDE_BREAK_AT_POSITION)
    return reject_breakpoint("`is_after` requires SONDE_BREAK_AT_POSITION", error);
  switch (info->kind) {
  case SONDE_BREAK_AT_POSITION: return validate_position(info, error);
  case SONDE_BREAK_AT_FUNCTION:
    return info->function && *info->function ? SONDE_OK
                                             : reject_breakpoint("`function` is required", error);
  case SONDE_BREAK_AT_ERROR:
    return info->on_caught || info->on_uncaught
               ? SONDE_OK
               : reject_breakpoint("`on_caught` or `on_uncaught` is required", error);
  case SONDE_BREAK_AT_HALT: return SONDE_OK;
  }
  return sonde_error_set(error, SONDE_BAD_ARGUMENT, "invalid breakpoint: unknown `kind` %d",
                         (int)info->kind);
}

static void breakpoint_delete(sonde__breakpoint *self) {
  sonde__hook_dispose(&self->trap);
  sonde__hook_dispose(&self->locator);
  sonde_source_release(self->info.source);
  sonde_source_release(self->condition);
  sonde_source_release(self->section.source);
  free((char *)self->info.message);
  free(self->target);
  free(self);
}

static sonde_status parse_condition(const char *text, sonde_source **out, sonde_error *error) {
  *out = nullptr;
  return text && *text ? sonde__expression_new(text, strlen(text), out, error) : SONDE_OK;
}

// Creates an enabled breakpoint from `info` and `target`. Returns nullptr on allocation failure.
static sonde__breakpoint *breakpoint_new(const sonde_breakpoint_info *info, const char *target) {
  sonde__breakpoint *self = malloc(sizeof *self);
  if (!self) return nullptr;
  *self = (sonde__breakpoint){.info = *info, .target = strdup(target), .is_enabled = true};
  self->info.path = self->info.function = self->info.condition = nullptr;
  if (info->source) sonde_source_retain(info->source);
  if (info->message) self->info.message = strdup(info->message);
  if (self->target && (!info->message || self->info.message) &&
      parse_condition(info->condition, &self->condition, nullptr) == SONDE_OK) {
    return self;
  }
  breakpoint_delete(self);
  return nullptr;
}

static sonde_status add_breakpoint(sonde_debugger *session, const sonde_breakpoint_info *info,
                                   const char *target, uint32_t *out, sonde_error *error) {
  sonde__breakpoint *self = breakpoint_new(info, target);
  if (!self) return sonde__set_out_of_memory_error(error, "a breakpoint");
  pthread_mutex_lock(&session->lock);
  uint32_t id = self->id = session->next_id++;
  DL_APPEND(session->breakpoints, self);
  sonde_status status = update_trap(session, self, error);
  pthread_mutex_unlock(&session->lock);
  if (out) *out = id;

  bool has_location =
      info->kind == SONDE_BREAK_AT_POSITION || info->kind == SONDE_BREAK_AT_FUNCTION;
  if (status == SONDE_OK && has_location) status = attach_locator(session, id, info, target, error);
  if (status != SONDE_OK) sonde_breakpoint_remove(session, id);
  return status;
}

sonde_status sonde_breakpoint_add(sonde_debugger *self, const sonde_breakpoint_info *info,
                                  uint32_t *id, sonde_error *error) {
  sonde_status status = validate_breakpoint_info(info, error);
  if (status != SONDE_OK) return status;
  if (info->kind != SONDE_BREAK_AT_POSITION || info->source) {
    return add_breakpoint(self, info, info->kind == SONDE_BREAK_AT_FUNCTION ? info->function : "",
                          id, error);
  }
  char *path = sonde__path_normalize(info->path);
  status = path ? add_breakpoint(self, info, path, id, error)
                : sonde__set_out_of_memory_error(error, "a normalized path");
  free(path);
  return status;
}

bool sonde_breakpoint_remove(sonde_debugger *self, uint32_t id) {
  pthread_mutex_lock(&self->lock);
  sonde__breakpoint *breakpoint = sonde__breakpoint_find(self, id);
  bool is_found = breakpoint != nullptr;
  if (is_found) {
    DL_DELETE(self->breakpoints, breakpoint);
    breakpoint_delete(breakpoint);
  }
  pthread_mutex_unlock(&self->lock);
  return is_found;
}

// Modification

static sonde_status reject_unknown_id(uint32_t id, sonde_error *error) {
  return sonde_error_set(error, SONDE_BAD_ARGUMENT, "unknown breakpoint ID %u", id);
}

sonde_status sonde_breakpoint_enable(sonde_debugger *self, uint32_t id, bool is_enabled,
                                     sonde_error *error) {
  pthread_mutex_lock(&self->lock);
  sonde__breakpoint *breakpoint = sonde__breakpoint_find(self, id);
  if (breakpoint) breakpoint->is_enabled = is_enabled;
  sonde_status status =
      breakpoint ? update_trap(self, breakpoint, error) : reject_unknown_id(id, error);
  if (breakpoint && status != SONDE_OK) breakpoint->is_enabled = false;
  pthread_mutex_unlock(&self->lock);
  return status;
}

sonde_status sonde_breakpoint_set_condition(sonde_debugger *self, uint32_t id,
                                            const char *condition, sonde_error *error) {
  sonde_source *source;
  sonde_status status = parse_condition(condition, &source, error);
  if (status != SONDE_OK) return status;
  pthread_mutex_lock(&self->lock);
  sonde__breakpoint *breakpoint = sonde__breakpoint_find(self, id);
  sonde_source_release(breakpoint ? breakpoint->condition : source);
  if (breakpoint) breakpoint->condition = source;
  pthread_mutex_unlock(&self->lock);
  return breakpoint ? SONDE_OK : reject_unknown_id(id, error);
}

sonde_status sonde_breakpoint_ignore(sonde_debugger *self, uint32_t id, uint64_t count,
                                     sonde_error *error) {
  pthread_mutex_lock(&self->lock);
  sonde__breakpoint *breakpoint = sonde__breakpoint_find(self, id);
  if (breakpoint && ckd_add(&breakpoint->info.ignore_count, breakpoint->hit_count, count)) {
    breakpoint->info.ignore_count = UINT64_MAX;
  }
  pthread_mutex_unlock(&self->lock);
  return breakpoint ? SONDE_OK : reject_unknown_id(id, error);
}

sonde_status sonde_debugger_activate(sonde_debugger *self, sonde_breakpoint_kind kind,
                                     bool is_active, sonde_error *error) {
  if (kind > SONDE_BREAK_AT_HALT) {
    return sonde_error_set(error, SONDE_BAD_ARGUMENT, "unknown breakpoint kind %d", (int)kind);
  }
  sonde_status status = SONDE_OK;
  sonde__breakpoint *breakpoint;
  pthread_mutex_lock(&self->lock);
  self->is_inactive[kind] = !is_active;
  DL_FOREACH(self->breakpoints, breakpoint) {
    if (status == SONDE_OK) status = update_trap(self, breakpoint, error);
  }
  pthread_mutex_unlock(&self->lock);
  return status;
}

// State queries

static void set_found_flag(void *is_found, const sonde_site *) {
  *(bool *)is_found = true;
}

static const char *get_unbound_reason(sonde_debugger *session, const sonde__breakpoint *self) {
  sonde_breakpoint_kind kind = self->info.kind;
  if (self->section.source || kind >= SONDE_BREAK_AT_ERROR) return nullptr;
  if (kind == SONDE_BREAK_AT_FUNCTION) return "no function with this name is loaded";
  bool is_loaded = false;
  // If the query fails, `is_loaded` stays false, and the source is reported as not loaded.
  (void)sonde_debugger_visit_sites(session, self->info.source, self->target, SONDE_TAG_ROOT,
                                   set_found_flag, &is_loaded, nullptr);
  return is_loaded ? "no loaded code is at or near this line" : "this source is not loaded yet";
}

bool sonde_breakpoint_read(sonde_debugger *self, uint32_t id, sonde_breakpoint_fn *visit,
                           void *data) {
  sonde_breakpoint_state state = {.id = id};
  pthread_mutex_lock(&self->lock);
  const sonde__breakpoint *breakpoint = sonde__breakpoint_find(self, id);
  if (breakpoint) {
    state.is_enabled = breakpoint->is_enabled;
    state.hit_count = breakpoint->hit_count;
    state.section = breakpoint->section;
    state.problem = get_unbound_reason(self, breakpoint);
    if (state.section.source) sonde_source_retain(state.section.source);
  }
  pthread_mutex_unlock(&self->lock);
  if (breakpoint) visit(data, &state);
  sonde_source_release(state.section.source);
  return breakpoint != nullptr;
}
