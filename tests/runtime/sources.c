#include "tests/support/support.h"

TestSuite(sources, .init = enter_temp_directory, .fini = remove_temp_directory);

static sonde_source *create_source(const char *text) {
  sonde_source_info info = {.name = "test", .text = text, .length = strlen(text)};
  sonde_source *source;
  cr_assert(sonde_source_new(&info, &source, nullptr) == SONDE_OK);
  return source;
}

static const char *format_position(sonde_position position) {
  return format_string("%u:%u", position.line, position.column);
}

Test(sources, counts_lf_crlf_and_cr_as_one_line_ending) {
  sonde_source *source = create_source("a\nb\r\nc\rd");
  const char *expected[] = {"1:1", "1:2", "2:1", "2:2", "2:3", "3:1", "3:2", "4:1"};
  for (uint32_t offset = 0; offset < 8; offset++) {
    assert_string_equal(format_position(sonde_source_position(source, offset)), expected[offset]);
  }
  sonde_source_release(source);
}

Test(sources, clamps_offset_to_source_length) {
  sonde_source *source = create_source("ab\n"), *empty = create_source("");
  assert_string_equal(format_position(sonde_source_position(source, UINT32_MAX)), "2:1");
  assert_string_equal(format_position(sonde_source_position(empty, 5)), "1:1");
  sonde_source_release(source);
  sonde_source_release(empty);
}

Test(sources, section_end_position_is_its_last_byte) {
  sonde_section section = {create_source("one\ntwo\nthree"), 2, 6};
  assert_string_equal(format_position(sonde_section_first(section)), "1:3");
  assert_string_equal(format_position(sonde_section_last(section)), "2:4");
  sonde_source_release(section.source);
}

Test(sources, copies_name_and_binary_text) {
  char name[] = "name", text[] = {'a', '\0', 'b'};
  sonde_source_info info = {.name = name, .text = text, .length = sizeof text};
  sonde_source *source;
  cr_assert(sonde_source_new(&info, &source, nullptr) == SONDE_OK);
  name[0] = text[0] = 'x';
  assert_string_equal(sonde_source_describe(source)->name, "name");
  cr_assert(memcmp(sonde_source_describe(source)->text, "a\0b", 4) == 0);
  sonde_source_release(source);
}

Test(sources, read_keeps_name_resolves_path_and_strips_byte_order_mark) {
  const char *text = repeat_string("a line\n", 20000);
  file_write("a b.txt", format_string("\xEF\xBB\xBF%s", text));
  sonde_source *source;
  cr_assert(sonde_source_read("./a b.txt", &source, nullptr) == SONDE_OK);
  const sonde_source_info *info = sonde_source_describe(source);
  assert_string_equal(info->name, "./a b.txt");
  assert_string_equal(info->path, format_string("%s/a b.txt", get_temp_directory()));
  cr_assert(strcmp(info->text, text) == 0);
  sonde_source_release(source);
}

Test(sources, read_error_reports_path_and_cause) {
  sonde_error error = {};
  sonde_source *source;
  cr_assert(sonde_source_read("absent", &source, &error) == SONDE_IO_ERROR);
  assert_string_equal(sonde_error_message(&error), "cannot open absent: No such file or directory");
  cr_assert(sonde_source_read(".", &source, &error) == SONDE_IO_ERROR);
  assert_string_equal(sonde_error_message(&error), "cannot read .: Is a directory");
  sonde_error_clear(&error);
}

Test(sources, rejects_oversized_text_before_reading_it) {
  sonde_source_info info = {.name = "big", .text = "", .length = SONDE_MAX_SOURCE_LENGTH + 1UL};
  sonde_source *source;
  cr_assert(sonde_source_new(&info, &source, nullptr) == SONDE_BAD_ARGUMENT);
}
