// Scope, variable and expression requests. All handlers in this file run on the stopped thread.
#include "client.h"
#include <stdlib.h>
#include <string.h>

constexpr size_t VALUE_WIDTH = 80;    // maximum width in bytes of a value in a variable list
constexpr size_t RESULT_WIDTH = 4000; // maximum width in bytes of the result of `evaluate`
// If a value has more than MAX_NAMED_VARIABLES fields, its fields are reported as indexed
// variables, which clients request in pages.
constexpr size_t MAX_NAMED_VARIABLES = 100;
constexpr size_t DEFAULT_PAGE_SIZE = 1000; // variables per response if the request has no `count`

json_t *sonde__value_to_json(sonde_suspension *suspension, sonde_value value, size_t width) {
  char *text = sonde_suspension_format_value(suspension, value, width);
  json_t *string = sonde__string_to_json(text ? text : "(out of memory)");
  free(text);
  return string;
}

// The variable counts of a container. Clients request the first `indexed` variables in pages, and
// the remaining `total - indexed` named variables in one request.
typedef struct variable_counts {
  size_t indexed, total;
} variable_counts;

static variable_counts count_variables(sonde_value_info info, sonde_variable_container container) {
  size_t total = info.element_count + info.field_count;
  return (variable_counts){
      info.field_count > MAX_NAMED_VARIABLES && !container.frame ? total : info.element_count,
      total};
}

static json_int_t create_variables_reference(sonde__dap_request *request,
                                             sonde_variable_container container,
                                             size_t start_index) {
  sonde__dap_handle handle = {.count = 1,
                              .frames = request->handle.frames,
                              .is_container = true,
                              .container = container,
                              .start_index = start_index};
  return sonde__register_handle(request, handle);
}

// Returns a JSON object with the type, `variablesReference` and formatted text of `value`. `key` is
// the member name for the text: "value" or "result".
static json_t *describe_value(sonde__dap_request *request, const char *key, sonde_value value,
                              size_t width) {
  sonde_suspension *suspension = request->stopped->suspension;
  sonde_variable_container members = {.value = value};
  sonde_value_info info = sonde_suspension_get_value_info(suspension, members);
  variable_counts counts = count_variables(info, members);
  json_t *json = json_pack("{s:o, s:o, s:I}", key, sonde__value_to_json(suspension, value, width),
                           "type", sonde__string_to_json(info.type), "variablesReference",
                           counts.total > 0 ? create_variables_reference(request, members, 0) : 0);
  if (counts.total > 0) {
    json_object_set_new(json, "indexedVariables", json_integer((json_int_t)counts.indexed));
    json_object_set_new(json, "namedVariables",
                        json_integer((json_int_t)(counts.total - counts.indexed)));
  }
  return json;
}

// Returns the top frame of the stack reported to the client, or nullptr if the stack is empty.
static const sonde_suspension_frame *get_default_frame(const sonde_suspension *suspension) {
  return suspension->stack.count > 0
             ? &suspension->stack.frames[sonde_suspension_get_default_frame_index(suspension)]
             : nullptr;
}

// Returns `suspension->returned`, the result of a step out, if `container` is the top frame's local
// scope, which lists that result as its first variable. Otherwise returns nullptr.
static const sonde_value *get_listed_return_value(const sonde_suspension *suspension,
                                                  sonde_variable_container container) {
  bool is_default_local_scope = container.frame &&
                                container.frame == get_default_frame(suspension) &&
                                container.scope == SONDE_SCOPE_LOCAL;
  return is_default_local_scope ? suspension->returned : nullptr;
}

json_t *sonde__handle_scopes_request(sonde__dap_request *request) {
  static const char *const names[] = {"Locals", "Function", "Captured", "Globals"};
  const sonde_suspension_frame *frame = request->handle.frames;
  if (!frame) return sonde__reject_request(request, "'frameId' is missing");
  json_t *scopes = json_array();
  for (sonde_scope_kind scope = SONDE_SCOPE_LOCAL; scope <= SONDE_SCOPE_GLOBAL; scope++) {
    sonde_variable_container container = {frame, .scope = scope};
    size_t count =
        sonde_suspension_get_value_info(request->stopped->suspension, container).field_count;
    if (get_listed_return_value(request->stopped->suspension, container)) count++;
    if (count == 0 && scope != SONDE_SCOPE_LOCAL) continue;
    json_array_append_new(
        scopes, json_pack("{s:s, s:s*, s:I, s:I, s:b}", "name", names[scope], "presentationHint",
                          scope == SONDE_SCOPE_LOCAL ? "locals" : nullptr, "variablesReference",
                          create_variables_reference(request, container, 0), "namedVariables",
                          (json_int_t)count, "expensive", scope == SONDE_SCOPE_GLOBAL));
  }
  return json_pack("{s:o}", "scopes", scopes);
}

typedef struct item_collector {
  sonde__dap_request *request;
  json_t *items;
} item_collector;

static void add_variable(void *data, const char *name, sonde_value value) {
  const item_collector *self = data;
  if (sonde_is_cancelled(&self->request->stopped->cancel)) return;
  json_t *variable = describe_value(self->request, "value", value, VALUE_WIDTH);
  json_object_set_new(variable, "name", sonde__string_to_json(name));
  json_array_append_new(self->items, variable);
}

json_t *sonde__handle_variables_request(sonde__dap_request *request) {
  if (!request->handle.is_container)
    return sonde__reject_request(request, "'variablesReference' is missing");
  sonde_suspension *suspension = request->stopped->suspension;
  sonde_variable_container container = request->handle.container;
  const char *filter = sonde__json_get_string(request->arguments, "filter");
  json_int_t start = sonde__json_get_integer(request->arguments, "start", 0);
  json_int_t requested_count = sonde__json_get_integer(request->arguments, "count", 0);
  if (start < 0 || requested_count < 0) {
    return sonde__reject_request(request, "'%s' must not be negative, got %" JSON_INTEGER_FORMAT,
                                 start < 0 ? "start" : "count",
                                 start < 0 ? start : requested_count);
  }

  variable_counts counts =
      count_variables(sonde_suspension_get_value_info(suspension, container), container);
  size_t first = request->handle.start_index, end = counts.total;
  if (filter && first == 0) *(strcmp(filter, "named") == 0 ? &first : &end) = counts.indexed;
  first += (size_t)start;
  size_t remaining = first < end ? end - first : 0,
         page_size = requested_count > 0 ? (size_t)requested_count : DEFAULT_PAGE_SIZE;

  item_collector collector = {request, json_array()};
  const sonde_value *returned =
      first == 0 && end == counts.total ? get_listed_return_value(suspension, container) : nullptr;
  if (returned) add_variable(&collector, "(returned)", *returned);
  sonde_status status = sonde_suspension_list_variables(
      suspension, container, first, remaining < page_size ? remaining : page_size, add_variable,
      &collector);
  if (status != SONDE_OK) sonde__reject_request(request, "out of memory listing variables");
  if (requested_count == 0 && remaining > page_size) {
    json_array_append_new(
        collector.items,
        json_pack("{s:s, s:o, s:I}", "name", "(more)", "value",
                  json_sprintf("%zu more", remaining - page_size), "variablesReference",
                  create_variables_reference(request, container, first + page_size)));
  }
  if (sonde_is_cancelled(&request->stopped->cancel)) sonde__reject_request(request, "cancelled");
  return json_pack("{s:o}", "variables", collector.items);
}

// Returns the frame that the request refers to, or else the default frame.
static const sonde_suspension_frame *get_request_frame(const sonde__dap_request *request) {
  return request->handle.frames ? request->handle.frames
                                : get_default_frame(request->stopped->suspension);
}

static bool evaluate_expression(sonde__dap_request *request, const char *text, sonde_value *out) {
  sonde_status status =
      sonde_suspension_evaluate_expression(request->stopped->suspension, get_request_frame(request),
                                           text, &request->stopped->cancel, out, &request->error);
  const sonde__client_hooks *hooks = &request->client->hooks;
  if (hooks->flush) hooks->flush(hooks->data);
  return status == SONDE_OK;
}

json_t *sonde__handle_set_variable_request(sonde__dap_request *request) {
  const char *name = sonde__json_get_string(request->arguments, "name");
  const char *text = sonde__json_get_string(request->arguments, "value");
  if (!request->handle.is_container)
    return sonde__reject_request(request, "'variablesReference' is missing");
  if (!name || !text)
    return sonde__reject_request(request, "'%s' is missing", name ? "value" : "name");
  sonde_value value;
  if (!evaluate_expression(request, text, &value)) return nullptr;
  sonde_status status = sonde_suspension_set_variable(
      request->stopped->suspension, request->handle.container, name, value, &request->error);
  if (status != SONDE_OK) return nullptr;
  return describe_value(request, "value", value, VALUE_WIDTH);
}

json_t *sonde__handle_evaluate_request(sonde__dap_request *request) {
  const char *text = sonde__json_get_string(request->arguments, "expression");
  const char *context = sonde__json_get_string(request->arguments, "context");
  if (!text) return sonde__reject_request(request, "'expression' is missing");
  sonde_value value;
  if (context && strcmp(context, "hover") == 0) { // a hover must not run guest code
    if (!sonde_suspension_find_variable(request->stopped->suspension, get_request_frame(request),
                                        text, &value)) {
      return sonde__reject_request(request, "cannot resolve '%s' without running guest code", text);
    }
  } else if (!evaluate_expression(request, text, &value)) {
    return nullptr;
  }
  bool is_clipboard = context && strcmp(context, "clipboard") == 0;
  return describe_value(request, "result", value, is_clipboard ? SIZE_MAX : RESULT_WIDTH);
}

static void add_completion(void *data, const char *name, sonde_value) {
  const item_collector *self = data;
  if (json_array_size(self->items) == DEFAULT_PAGE_SIZE) return;
  json_array_append_new(self->items, json_pack("{s:o, s:s}", "label", sonde__string_to_json(name),
                                               "type", "variable"));
}

json_t *sonde__handle_completions_request(sonde__dap_request *request) {
  const sonde__client *client = request->client;
  const char *text = sonde__json_get_string(request->arguments, "text");
  if (!text) return sonde__reject_request(request, "'text' is missing");
  json_int_t line = sonde__json_get_integer(request->arguments, "line", client->line_base);
  for (; line > client->line_base && strchr(text, '\n'); line--) text = strchr(text, '\n') + 1;
  json_int_t column = sonde__json_get_integer(request->arguments, "column", INT32_MAX);
  json_int_t unit_count = column > 0 ? column - client->column_base : 0;
  char *prefix = strndup(text, sonde__utf16_offset_to_bytes(text, strcspn(text, "\n"), unit_count));
  if (!prefix) return sonde__reject_request(request, "out of memory copying 'text'");

  // The completion items omit `start` and `length`, so clients replace the word before the cursor.
  item_collector collector = {request, json_array()};
  sonde_suspension_list_completions(request->stopped->suspension, get_request_frame(request),
                                    prefix, add_completion, &collector);
  free(prefix);
  return json_pack("{s:o}", "targets", collector.items);
}
