// Fibers, stacks and GC roots, tested with a language whose programs are C functions.
#include "tests/support/support.h"
#include <stdlib.h>

static sonde_value (*main_program)(sonde_frame *base);
static const char *event_log = "";
static bool should_fail_create;

// The bitwise OR of the integers in the slots that the last collection visited.
static uint64_t visited_bits;

static void mark_slots(void *, const sonde_slot *slots, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (slots[i].type == SONDE_INTEGER) visited_bits |= slots[i].bits;
  }
}

static sonde_value collect_garbage(sonde_frame *frame, sonde_slot *) {
  visited_bits = 0;
  sonde_visit_gc_roots(frame, mark_slots, nullptr);
  return sonde_null();
}

static sonde_value create_state(sonde_frame *base) {
  event_log = format_string("%screate ", event_log);
  return should_fail_create ? sonde_raise(base, sonde_integer(13), false) : sonde_null();
}

static sonde_value finalize_context(sonde_frame *base) {
  sonde_write(base, SONDE_STDOUT, "bye", 3);
  event_log = format_string("%sfinalize ", event_log);
  return sonde_null();
}

static void destroy_state(void *) {
  event_log = format_string("%sdestroy ", event_log);
}

// Parses the source text as a decimal integer, which serves as the program's function value.
static sonde_value parse_program(sonde_frame *, sonde_source *source) {
  return sonde_integer(strtol(sonde_source_describe(source)->text, nullptr, 10));
}

static sonde_value run_main_function(sonde_frame *base, sonde_value, const sonde_arguments *) {
  return main_program(base);
}

static void display_value(void *, sonde_value value, FILE *out) {
  fprintf(out, "<%ld>", sonde_as_integer(value));
}

static sonde_value raise_stack_overflow(sonde_frame *frame, sonde_slot *, bool is_nested) {
  return sonde_raise(frame, sonde_integer(is_nested ? -2 : -1), false);
}

static const sonde_language native_language = {
    .id = "native",
    .abi = SONDE_LANGUAGE_ABI,
    .create = create_state,
    .finalize = finalize_context,
    .destroy = destroy_state,
    .parse = parse_program,
    .run = run_main_function,
    .display = display_value,
    .overflow = raise_stack_overflow,
    .collect = collect_garbage,
};

// Assertions must not run on a fiber, because Criterion handles a failed assertion with longjmp.
static int64_t run_native_program(sonde_value (*program)(sonde_frame *base)) {
  main_program = program;
  host self = host_open(&native_language, nullptr);
  sonde_status status = host_run(&self, "0");
  cr_assert(status == SONDE_OK, "%s", sonde_error_message(&self.error));
  host_close(&self);
  return sonde_as_integer(self.result);
}

static sonde_value call_native(sonde_frame *frame, sonde_native_fn *function, int64_t argument) {
  sonde_slot *call_slots = sonde_frame_top(frame);
  sonde_store(&call_slots[0], sonde_null());
  sonde_store(&call_slots[1], sonde_integer(argument));
  return sonde_call_native(frame, function, call_slots, 1);
}

// Recurses to the depth given by argument 0, and returns that depth. Yields from the deepest call
// if the fiber can yield.
static sonde_value execute_recursive_call(sonde_frame *frame) {
  int64_t depth = sonde_as_integer(sonde_load(&sonde_slots(frame)[0]));
  if (depth == 0) {
    if (sonde_fiber_can_yield(frame)) (void)sonde_fiber_yield(frame, sonde_null());
    return sonde_integer(0);
  }
  sonde_value inner_result = call_native(frame, execute_recursive_call, depth - 1);
  return sonde_is_abrupt(inner_result) ? inner_result
                                       : sonde_integer(sonde_as_integer(inner_result) + 1);
}

static sonde_value run_recursion_fiber(sonde_frame *base, void *, sonde_value first) {
  return call_native(base, execute_recursive_call, sonde_as_integer(first));
}

// Yields the running sum of the values passed to resume, and returns the sum when it receives 0.
static sonde_value accumulate_values(sonde_frame *base, void *, sonde_value first) {
  int64_t sum = 0;
  for (sonde_value sent = first; sent.bits; sent = sonde_fiber_yield(base, sonde_integer(sum))) {
    sum += sonde_as_integer(sent);
  }
  return sonde_integer(sum);
}

static sonde_value exchange_values(sonde_frame *base) {
  sonde_fiber *fiber = sonde_fiber_new(base, accumulate_values, nullptr);
  for (int64_t sent = 3; sent >= 0; sent--) {
    int64_t reply = sonde_as_integer(sonde_fiber_resume(fiber, base, sonde_integer(sent)));
    event_log =
        format_string("%s%ld%s ", event_log, reply, sonde_fiber_frame(fiber) ? "" : " (done)");
  }
  sonde_fiber_delete(fiber);
  return sonde_integer(sonde_fiber_can_yield(base));
}

Test(fibers, resume_and_yield_pass_values_and_main_fiber_cannot_yield) {
  cr_assert(run_native_program(exchange_values) == 0);
  assert_contains(event_log, " 3 5 6 6 (done) ");
}

constexpr int FIBER_COUNT = 2000;

static sonde_value interleave_fibers(sonde_frame *base) {
  static sonde_fiber *fibers[FIBER_COUNT];
  for (int i = 0; i < FIBER_COUNT; i++) {
    fibers[i] = sonde_fiber_new(base, accumulate_values, nullptr);
    (void)sonde_fiber_resume(fibers[i], base, sonde_integer(i + 1)); // the sum is checked below
  }
  int64_t correct_count = 0;
  for (int i = 0; i < FIBER_COUNT; i++) {
    correct_count +=
        sonde_as_integer(sonde_fiber_resume(fibers[i], base, sonde_integer(0))) == i + 1;
    sonde_fiber_delete(fibers[i]);
  }
  return sonde_integer(correct_count);
}

Test(fibers, interleaved_fibers_keep_separate_state) {
  cr_assert(run_native_program(interleave_fibers) == FIBER_COUNT);
}

static sonde_value yield_from_deep_recursion(sonde_frame *base) {
  sonde_fiber *finished = sonde_fiber_new(base, run_recursion_fiber, nullptr);
  sonde_fiber *abandoned = sonde_fiber_new(base, run_recursion_fiber, nullptr);
  bool has_failed = sonde_is_abrupt(sonde_fiber_resume(finished, base, sonde_integer(100000)));
  has_failed |= sonde_is_abrupt(sonde_fiber_resume(abandoned, base, sonde_integer(50000)));
  sonde_fiber_delete(abandoned);
  sonde_value depth = sonde_fiber_resume(finished, base, sonde_null());
  sonde_fiber_delete(finished);
  return has_failed ? sonde_integer(-1) : depth;
}

Test(fibers, resumes_or_deletes_fiber_suspended_in_deep_recursion) {
  cr_assert(run_native_program(yield_from_deep_recursion) == 100000);
}

static sonde_value rerun_recursion_after_overflow(sonde_frame *base) {
  sonde_fiber *fiber = sonde_fiber_new(base, run_recursion_fiber, nullptr);
  sonde_value failure = sonde_fiber_resume(fiber, base, sonde_integer(INT64_MAX));
  sonde_fiber_delete(fiber);
  bool is_overflow = sonde_completion_of(failure) == SONDE_ERROR && sonde_as_integer(failure) == -1;
  return is_overflow ? call_native(base, execute_recursive_call, 1000) : sonde_integer(-1);
}

Test(fibers, stack_overflow_raises_guest_error_and_resumer_continues) {
  cr_assert(run_native_program(rerun_recursion_after_overflow) == 1000);
}

static sonde_value add_root_and_collect_garbage(sonde_frame *base, void *, sonde_value first) {
  sonde_frame_add_root(base, first);
  // This slot is above the frame's live slots, so the collector must not visit it.
  sonde_store(sonde_frame_top(base), sonde_integer(64));
  return sonde_collect(base);
}

static sonde_value collect_garbage_in_fiber(sonde_frame *base) {
  sonde_frame_add_root(base, sonde_integer(16));
  sonde_fiber *fiber = sonde_fiber_new(base, add_root_and_collect_garbage, nullptr);
  sonde_value result = sonde_fiber_resume(fiber, base, sonde_integer(32));
  sonde_fiber_delete(fiber);
  return result;
}

Test(fibers, gc_roots_include_only_live_programs_and_active_fibers) {
  main_program = collect_garbage_in_fiber;
  host self = host_open(&native_language, nullptr);
  host_parse(&self, "1");
  sonde_program_delete(host_parse(&self, "2"));
  cr_assert(host_run(&self, "4") == SONDE_OK);
  cr_assert(visited_bits == (1 | 4 | 16 | 32), "%lu", visited_bits);
  host_close(&self);
}

Test(contexts, delete_calls_finalize_before_destroy) {
  host self = host_open(&native_language, nullptr);
  sonde_context_delete(self.context);
  self.context = nullptr;
  assert_string_equal(event_log, "create finalize destroy ");
  assert_string_equal(read_stream(self.out), "bye");
  host_close(&self);
}

Test(contexts, failed_create_calls_destroy_without_finalize) {
  host self = host_open(&native_language, nullptr);
  event_log = "";
  should_fail_create = true;
  sonde_context *context;
  cr_assert(sonde_context_new(self.engine, "native", &context, &self.error) == SONDE_GUEST_ERROR);
  assert_string_equal(sonde_error_message(&self.error), "<13>");
  assert_string_equal(event_log, "create destroy ");
  host_close(&self);
}
