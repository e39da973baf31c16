// Value inspection for tools. All access is raw, so no metamethod runs.
//
// A table's elements are its values from index 1 up to the first nil. Its other entries, a
// closure's upvalues, a userdata's user values, and the metatable are reported as fields.
#include "core/call.h"
#include "core/error.h"
#include "core/metatable.h"
#include "tooling/tool_support.h"

typedef struct member_visitor {
  sonde_member_fn *visit;
  void *data;
  size_t skip_count, remaining_count; // the numbers of members remaining to skip and to visit
  size_t total_count;                 // all members enumerated, including unvisited members
} member_visitor;

// Counts `member`, and passes it to `self->visit` if it is in the requested range. Returns true if
// the callback requested that `member->value` be written back.
static bool visit_member(member_visitor *self, sonde_member *member) {
  self->total_count++;
  if (self->skip_count > 0) {
    self->skip_count--;
    return false;
  }
  if (self->remaining_count == 0) return false;
  self->remaining_count--;
  return self->visit(self->data, member);
}

static size_t count_elements(sonde_value value) {
  int64_t count = 0;
  while (value.type == SL_TABLE &&
         !sl_is_nil(sl_table_get_integer(sl_as_table(value), count + 1))) {
    count++;
  }
  return (size_t)count;
}

// Visits the elements of `table`, then its other entries. Write-backs use existing keys, so they do
// not allocate or change the iteration order.
static void visit_table_members(member_visitor *self, sl_state *state, sl_table *table) {
  size_t element_count = count_elements(sl_table_to_value(table));
  for (size_t i = 1; i <= element_count; i++) {
    sonde_member member = {.key = sonde_integer((int64_t)i),
                           .value = sl_table_get_integer(table, (int64_t)i)};
    if (visit_member(self, &member)) (void)sl_table_set(state, table, member.key, member.value);
  }
  sonde_member member = {};
  for (size_t position = 0;
       (position = sl_table_get_next_entry(table, position, &member.key, &member.value));) {
    if (member.key.type == SONDE_INTEGER && member.key.bits - 1 < element_count) continue;
    if (visit_member(self, &member)) (void)sl_table_set(state, table, member.key, member.value);
  }
}

static void visit_upvalues(member_visitor *self, const sl_closure *closure) {
  const sl_prototype *prototype = sl_get_prototype(closure);
  for (uint32_t i = 0; !prototype->is_stripped && i < prototype->capture_count; i++) {
    sonde_member member = {prototype->captures[i].name->bytes,
                           .value = sl_get_cell(closure->cells[i])};
    if (visit_member(self, &member)) sl_set_cell(closure->cells[i], member.value);
  }
}

static void visit_user_values(member_visitor *self, const sl_userdata *userdata) {
  for (int64_t i = 1; i <= userdata->value_count; i++) {
    sl_field *field = sl_get_user_value(userdata, i);
    sonde_member member = {.key = sonde_integer(i), .value = sl_get_field(field)};
    if (visit_member(self, &member)) sl_set_field(field, member.value);
  }
}

static void visit_all_members(member_visitor *self, sl_state *state, sonde_value value) {
  if (value.type == SL_CLOSURE) visit_upvalues(self, sonde_as_pointer(value));
  if (value.type == SL_TABLE) visit_table_members(self, state, sl_as_table(value));
  if (value.type == SL_USERDATA) visit_user_values(self, sonde_as_pointer(value));
  bool has_own_metatable = value.type == SL_TABLE || value.type == SL_USERDATA;
  const sl_table *metatable = has_own_metatable ? sl_get_metatable(state, value) : nullptr;
  if (metatable)
    visit_member(self, &(sonde_member){"(metatable)", .value = sl_table_to_value(metatable)});
}

void sl_get_value_info(void *state, sonde_value value, sonde_value_info *out) {
  value = sl_get_first_result(state, value);
  out->type = sl_get_display_type(state, value);
  out->is_text = sl_is_string(value);
  out->is_true = value.type == SONDE_TRUE;
  out->is_boolean = out->is_true || value.type == SONDE_FALSE;
  member_visitor counter = {};
  visit_all_members(&counter, state, value);
  out->element_count = count_elements(value);
  out->field_count = counter.total_count - out->element_count;
}

void sl_visit_members(void *state, sonde_value value, size_t first, size_t count,
                      sonde_member_fn *visit, void *data) {
  visit_all_members(
      &(member_visitor){
          .visit = visit, .data = data, .skip_count = first, .remaining_count = count},
      state, sl_get_first_result(state, value));
}
