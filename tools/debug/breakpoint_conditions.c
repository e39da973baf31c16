// Breakpoint evaluation: conditions, hit counts and log messages. Guest code runs without the
// session lock, so a breakpoint may be modified or removed concurrently, and is referenced only by
// its ID.
#include "breakpoint.h"
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

typedef struct breakpoint_check {
  sonde_debugger *session;
  const sonde__suspend_location *location;
  sonde_frame *frame; // the innermost non-native frame, or else the outermost frame
  const sonde_node *node;
} breakpoint_check;

// Advances `*id` to the first breakpoint with an ID of at least `*id` that matches the location,
// and stores a new reference to its condition in `*condition`. Returns false if none matches.
static bool find_next_breakpoint(const breakpoint_check *self, uint32_t trapped_id, uint32_t *id,
                                 sonde_source **condition) {
  const sonde__breakpoint *breakpoint;
  pthread_mutex_lock(&self->session->lock);
  DL_FOREACH(self->session->breakpoints, breakpoint) {
    if (breakpoint->id < *id || !breakpoint->trap) continue;
    // If a file was modified and reloaded, `section` describes only one version of the file. A
    // position breakpoint whose trap received the event therefore matches without a location check.
    bool is_trapped =
        breakpoint->id == trapped_id && breakpoint->info.kind == SONDE_BREAK_AT_POSITION;
    if (!is_trapped &&
        !sonde__breakpoint_matches_location(self->session, breakpoint, self->location))
      continue;
    *id = breakpoint->id;
    *condition = breakpoint->condition ? sonde_source_retain(breakpoint->condition) : nullptr;
    break;
  }
  pthread_mutex_unlock(&self->session->lock);
  return breakpoint != nullptr;
}

// Returns whether the breakpoint is hit: `condition` evaluates to true, raises an error, or has a
// non-boolean value. The last two cases also set `error`.
static bool evaluate_condition(const breakpoint_check *self, sonde_source *condition,
                               sonde_error *error) {
  sonde_value value;
  if (sonde_frame_evaluate(self->frame, self->node, condition, &self->session->closed, &value,
                           error) != SONDE_OK) {
    return true;
  }
  sonde_value_info info = sonde_value_get_info(self->frame, value);
  if (info.is_boolean) return info.is_true;
  (void)sonde_error_set(error, SONDE_GUEST_ERROR, "the condition has type %s; expected a boolean",
                        info.type);
  return true;
}

typedef enum hit_action { ACTION_NONE, ACTION_SUSPEND, ACTION_LOG } hit_action;

// Increments the hit count of breakpoint `id`, and returns the action to take. For ACTION_LOG,
// stores a copy of the logpoint's message in `*message`, or nullptr on allocation failure. If
// `is_forced` is true, ignores `ignore_count`, `period` and `message`.
static hit_action count_hit(const breakpoint_check *self, uint32_t id, bool is_forced,
                            char **message) {
  hit_action action = ACTION_NONE;
  pthread_mutex_lock(&self->session->lock);
  sonde__breakpoint *breakpoint = sonde__breakpoint_find(self->session, id);
  // Another thread may have removed the breakpoint, or disabled it because `is_one_shot` is set.
  if (breakpoint && breakpoint->trap) {
    const sonde_breakpoint_info *info = &breakpoint->info;
    uint64_t count = ++breakpoint->hit_count;
    if (is_forced || (count > info->ignore_count && (!info->period || count % info->period == 0))) {
      action = !is_forced && info->message ? ACTION_LOG : ACTION_SUSPEND;
      if (action == ACTION_LOG) *message = strdup(info->message);
      if (info->is_one_shot)
        (void)sonde_breakpoint_enable(self->session, id, false, nullptr); // disabling cannot fail
    }
  }
  pthread_mutex_unlock(&self->session->lock);
  return action;
}

// Returns a pointer to the closing brace that matches the opening brace at `open`, or nullptr if
// that brace is unmatched.
static const char *find_closing_brace(const char *open) {
  size_t depth = 0;
  for (const char *cursor = open; *cursor; cursor++) {
    if (*cursor == '{') depth++;
    if (*cursor == '}' && --depth == 0) return cursor;
  }
  return nullptr;
}

static void write_expression_value(const breakpoint_check *self, const char *text, size_t length,
                                   FILE *out) {
  constexpr size_t VALUE_WIDTH = 200;
  sonde_error error = {};
  sonde_value value;
  if (sonde__evaluate_text(self->frame, self->node, text, length, &self->session->closed, &value,
                           &error) == SONDE_OK) {
    sonde__format_value(self->frame, value,
                        sonde_value_get_info(self->frame, value).is_text ? 0 : VALUE_WIDTH, out);
  } else {
    fprintf(out, "<%s>", sonde_error_message(&error));
  }
  sonde_error_clear(&error);
}

// Returns false on allocation failure, which includes a nullptr `message`.
static bool log_message(const breakpoint_check *self, uint32_t id, const char *message) {
  const sonde_debugger_config *config = &self->session->config;
  char *text = nullptr;
  size_t length;
  if (!config->on_log) return true;
  FILE *out = message ? open_memstream(&text, &length) : nullptr;
  if (!out) return false;
  for (const char *cursor = message; *cursor; cursor++) {
    const char *closing = *cursor == '{' ? find_closing_brace(cursor) : nullptr;
    if (closing) {
      write_expression_value(self, cursor + 1, (size_t)(closing - cursor - 1), out);
      cursor = closing;
    } else {
      fputc(*cursor, out);
    }
  }
  bool is_formatted = fclose(out) == 0;
  if (is_formatted) config->on_log(config->data, id, text);
  free(text);
  return is_formatted;
}

static void add_hit(const breakpoint_check *self, sonde__hits *hits, uint32_t id,
                    sonde_error *error) {
  char *error_message = error->status == SONDE_OK ? nullptr : strdup(sonde_error_message(error));
  if (sonde_array_push(hits, (sonde_hit){id, error_message})) return;
  free(error_message);
  sonde_event_fail(self->location->event, "out of memory recording a hit of breakpoint %u", id);
}

sonde__hits sonde__check_breakpoints(sonde_debugger *self, const sonde__suspend_location *location,
                                     uint32_t trapped_id) {
  breakpoint_check check = {self, location, location->frame,
                            location->site ? location->site->node : nullptr};
  while (!check.frame->root && check.frame->caller) check.frame = check.frame->caller;

  sonde__hits hits = {};
  sonde_source *condition;
  for (uint32_t id = 0; find_next_breakpoint(&check, trapped_id, &id, &condition); id++) {
    sonde_error error = {};
    char *message = nullptr;
    bool is_hit = !condition || evaluate_condition(&check, condition, &error);
    hit_action action =
        is_hit ? count_hit(&check, id, error.status != SONDE_OK, &message) : ACTION_NONE;
    if (action == ACTION_SUSPEND) add_hit(&check, &hits, id, &error);
    if (action == ACTION_LOG && !log_message(&check, id, message))
      sonde_event_fail(location->event, "out of memory formatting the message of logpoint %u", id);
    free(message);
    sonde_error_clear(&error);
    sonde_source_release(condition);
  }
  return hits;
}

void sonde__hits_clear(sonde__hits *self) {
  for (size_t i = 0; i < self->count; i++) free((char *)self->items[i].problem);
  sonde_array_free(self);
}
