// Tests of output listeners.
#include "tests/support/fixture.h"

static void log_write(void *name, const sonde_event *event, sonde_stream stream, const void *bytes,
                      size_t size) {
  log_event("%s%d:%.*s@%ld", (const char *)name, stream + 1, (int)size, (const char *)bytes,
            ftell(sonde_engine_output(fixture.engine, stream)));
  if (strcmp(name, "failing") == 0) sonde_event_fail(event, "disk full");
}

static void log_flush(void *name, const sonde_event *, sonde_stream stream) {
  log_event("%s%d.flush", (const char *)name, stream + 1);
}

static sonde_binding *attach_output_logger(const char *name) {
  sonde_output_listener listener = {
      .on_write = log_write, .on_flush = log_flush, .data = (void *)name};
  sonde_binding *binding;
  assert_ok(sonde_attach_output_listener(embedder, &listener, &binding, nullptr));
  return binding;
}

LUA_TEST(output, listeners_receive_output_in_attach_order_before_stream) {
  attach_output_logger("A");
  attach_output_logger("B");
  assert_ok(run_program(load_program("io.write('ab') io.flush() io.stderr:write('c')")));
  assert_event_log("A1:ab@0 B1:ab@0 A1.flush B1.flush A2:c@0 B2:c@0");
  assert_string_equal(read_stream(fixture.out), "ab");
  assert_string_equal(read_error_output(), "c");
}

LUA_TEST(output, listener_failure_is_reported_once_and_output_continues) {
  attach_output_logger("failing");
  attach_output_logger("B");
  assert_ok(run_program(load_program("io.write('a') io.write('b')")));
  assert_event_log("failing1:a@0 B1:a@0 failing1:b@1 B1:b@1");
  assert_string_equal(read_stream(fixture.out), "ab");
  assert_string_equal(read_error_output(), "sonde: embedder failed on write: disk full\n");
}

LUA_TEST(output, dispose_detaches_one_listener_and_leaves_stream_open) {
  sonde_binding *first = attach_output_logger("A");
  attach_output_logger("A");
  sonde_binding_dispose(first);
  assert_ok(run_program(load_program("io.write('a')")));
  assert_event_log("A1:a@0");
  assert_string_equal(read_stream(fixture.out), "a");
}

static void log_close(void *name, const sonde_event *, sonde_stream stream) {
  log_event("%s%d.close", (const char *)name, stream + 1);
}

TINY_TEST(output, listeners_receive_close_on_engine_delete) {
  sonde_output_listener listener = {.on_close = log_close, .on_release = log_release, .data = "A"};
  assert_ok(sonde_attach_output_listener(embedder, &listener, nullptr, nullptr));
  fixture_close();
  assert_event_log("A1.close A2.close A.released");
}
