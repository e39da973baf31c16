#include "instrument/async_list.h"
#include "tests/support/fixture.h"

typedef struct numbered_item {
  sonde__refcounted_header header;
  int number;
} numbered_item;

static sonde__async_list list;

// Adds an item with `number` to `list` and returns it. `list` holds the item's only reference.
static numbered_item *add_item(int number) {
  numbered_item *self = sonde__refcounted_new(sizeof *self);
  self->number = number;
  cr_assert(sonde__list_add(&list, &self->header));
  sonde__refcounted_release(&self->header);
  return self;
}

static const char *format_remaining_items(sonde__list_iterator iterator) {
  for (const numbered_item *item; (item = sonde__list_iterator_next(&iterator));)
    log_event("%d", item->number);
  sonde__list_iterator_close(&iterator);
  return take_event_log();
}

Test(async_list, iterator_skips_items_added_or_removed_after_open) {
  add_item(1);
  numbered_item *second = add_item(2);
  add_item(3);
  sonde__list_iterator iterator = sonde__list_iterator_open(&list);
  sonde__list_remove(&list, &second->header);
  for (int i = 4; i < 9; i++) add_item(i);
  assert_string_equal(format_remaining_items(iterator), "1 3");
  assert_string_equal(format_remaining_items(sonde__list_iterator_open(&list)), "1 3 4 5 6 7 8");
  sonde__list_destroy(&list);
}

Test(async_list, frees_replaced_arrays_after_last_reader_closes) {
  add_item(0);
  sonde__list_iterator iterator = sonde__list_iterator_open(&list);
  for (int i = 0; i < 100; i++) sonde__list_remove(&list, &add_item(i)->header);
  cr_assert(list.replaced);
  assert_string_equal(format_remaining_items(iterator), "0");
  add_item(1);
  cr_assert(!list.replaced);
  sonde__list_destroy(&list);
}

static int find_first_item_number(void) {
  SONDE__FOR_EACH(numbered_item, item, sonde__list_iterator, sonde__list_iterator_open(&list)) {
    return item->number;
  }
  return -1;
}

Test(async_list, for_each_closes_iterator_on_early_return) {
  add_item(1);
  add_item(2);
  cr_assert_eq(find_first_item_number(), 1);
  cr_assert_eq(list.reader_count, 0);
  sonde__list_destroy(&list);
}

static void block_thread_on_write(void *, const sonde_event *event, sonde_stream, const void *,
                                  size_t) {
  barrier_block_thread();
  sonde_event_detach(event);
}

TINY_TEST(async_list, blocked_reader_thread_does_not_block_writers) {
  sonde_output_listener blocking_listener = {.on_write = block_thread_on_write};
  assert_ok(sonde_attach_output_listener(embedder, &blocking_listener, nullptr, nullptr));
  pthread_t reader = run_program_in_thread(load_program("print 1;"));
  barrier_wait_for_thread();
  for (int i = 0; i < 3; i++) {
    sonde_binding *binding;
    sonde_output_listener listener = {.on_release = log_release, .data = "A"};
    assert_ok(sonde_attach_output_listener(embedder, &listener, &binding, nullptr));
    sonde_binding_dispose(binding);
  }
  barrier_release_thread();
  assert_ok(thread_join(reader));
  assert_event_log("A.released A.released A.released");
}

static bool block_first_call(void *has_blocked, const sonde_source *) {
  if (!*(bool *)has_blocked) barrier_block_thread();
  *(bool *)has_blocked = true;
  return false;
}

static void *attach_blocking_listener(void *unused) {
  static bool has_blocked;
  attach_listener(&(sonde_filter){.predicate = block_first_call, .predicate_data = &has_blocked},
                  make_recording_listener(""));
  return unused;
}

TINY_TEST(async_list, blocked_writer_thread_does_not_block_readers) {
  assert_ok(sonde_attach_output_listener(embedder, &(sonde_output_listener){}, nullptr, nullptr));
  attach_listener(STATEMENT_FILTER, make_recording_listener(""));
  sonde_program *program = load_program("print 1;");
  warm_up_program(program);
  pthread_t writer = thread_start(attach_blocking_listener, nullptr);
  barrier_wait_for_thread(); // the writer now holds the tree lock
  assert_run_events(program, "+[print 1] -[print 1]");
  barrier_release_thread();
  assert_ok(thread_join(writer));
}
