// The os library.
#include "library/file.h"
#include <locale.h>
#include <stdckdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

// Dates and times

// Maps a field of a Lua date table to a member of struct tm.
typedef struct date_field {
  const char *name;
  size_t offset;
  int bias;     // the Lua field's value minus the struct tm member's value
  int fallback; // default for a missing field, or REQUIRED or OUTPUT_ONLY
} date_field;

constexpr int REQUIRED = -1;
constexpr int OUTPUT_ONLY = -2;

static const date_field date_fields[] = {
    {"year", offsetof(struct tm, tm_year), 1900, REQUIRED},
    {"month", offsetof(struct tm, tm_mon), 1, REQUIRED},
    {"day", offsetof(struct tm, tm_mday), 0, REQUIRED},
    {"hour", offsetof(struct tm, tm_hour), 0, 12},
    {"min", offsetof(struct tm, tm_min), 0, 0},
    {"sec", offsetof(struct tm, tm_sec), 0, 0},
    {"yday", offsetof(struct tm, tm_yday), 1, OUTPUT_ONLY},
    {"wday", offsetof(struct tm, tm_wday), 1, OUTPUT_ONLY},
    {0},
};

static int *get_date_member(struct tm *date, const date_field *field) {
  return (int *)((char *)date + field->offset);
}

static sonde_value get_table_field(sonde_frame *frame, sonde_value table, const char *name) {
  return sl_get_indexed_value(frame, table, SL_TRY(sl_make_c_string(frame, name)));
}

static sonde_value set_table_field(sonde_frame *frame, sonde_value table, const char *name,
                                   sonde_value value) {
  return sl_set_indexed_value(frame, table, SL_TRY(sl_make_c_string(frame, name)), value);
}

static sonde_value read_date_field(sonde_frame *frame, sonde_value table, const date_field *field,
                                   struct tm *date) {
  sonde_value value = SL_TRY(get_table_field(frame, table, field->name));
  int64_t integer = field->fallback;
  if (sl_is_nil(value)) {
    if (integer == REQUIRED)
      return sl_raise_error(frame, "field '%s' missing in date table", field->name);
  } else if (!sl_to_integer(SL_TRY(sl_coerce_to_number(frame, value)), &integer)) {
    return sl_raise_error(frame, "field '%s' is not an integer", field->name);
  }
  if (ckd_sub(get_date_member(date, field), integer, field->bias)) {
    return sl_raise_error(frame, "field '%s' is out-of-bound", field->name);
  }
  return sonde_null();
}

static sonde_value fill_date_table(sonde_frame *frame, sonde_value table, struct tm *date) {
  for (const date_field *field = date_fields; field->name; field++) {
    int64_t value = (int64_t)*get_date_member(date, field) + field->bias;
    SL_TRY(set_table_field(frame, table, field->name, sonde_integer(value)));
  }
  if (date->tm_isdst >= 0)
    SL_TRY(set_table_field(frame, table, "isdst", sonde_boolean(date->tm_isdst)));
  return table;
}

static sonde_value builtin_os_time(sonde_frame *frame) {
  if (sl_is_nil(sl_get_argument(frame, 1))) return sonde_integer(time(nullptr));
  sonde_value table = SL_TRY(sl_check_table(frame, 1));
  struct tm date = {};
  for (const date_field *field = date_fields; field->fallback != OUTPUT_ONLY; field++) {
    SL_TRY(read_date_field(frame, table, field, &date));
  }
  sonde_value is_dst = SL_TRY(get_table_field(frame, table, "isdst"));
  date.tm_isdst = sl_is_nil(is_dst) ? -1 : sl_is_true(is_dst);

  time_t timestamp = mktime(&date);
  SL_TRY(fill_date_table(frame, table, &date)); // store the fields that mktime normalized
  if (timestamp != -1) return sonde_integer(timestamp);
  return sl_raise_error(frame, "time result cannot be represented in this installation");
}

// Returns the length of the C99 strftime conversion at `text`, which points to a %, or 0 if the
// conversion is invalid.
static size_t get_conversion_length(const char *text) {
  const char *letters = "aAbBcCdDeFgGhHIjmMnprRStTuUVwWxXyYzZ%";
  size_t last = 1;
  if (text[1] == 'E' || text[1] == 'O') {
    letters = text[1] == 'E' ? "cCxXyY" : "deHImMSuUVwWy";
    last = 2;
  }
  return text[last] != '\0' && strchr(letters, text[last]) ? last + 1 : 0;
}

static sonde_value format_date(sonde_frame *frame, const char *format, const char *end,
                               const struct tm *date) {
  constexpr size_t MAX_CONVERTED_LENGTH = 250;
  sl_buffer text;
  sl_buffer_init(&text, frame);
  while (format < end) {
    if (*format != '%') {
      sl_buffer_add_byte(&text, *format++);
      continue;
    }
    size_t length = get_conversion_length(format);
    if (!length)
      return sl_raise_argument_error(frame, 1, "invalid conversion specifier '%s'", format);
    char conversion[sizeof "%Ec"] = "", converted[MAX_CONVERTED_LENGTH];
    memcpy(conversion, format, length);
    sl_buffer_add(&text, converted, strftime(converted, sizeof converted, conversion, date));
    format += length;
  }
  return sl_buffer_finish(&text);
}

static sonde_value builtin_os_date(sonde_frame *frame) {
  const char *format = SL_GET_C_STRING_OR(frame, 1, "%c");
  bool has_format = !sl_is_nil(sl_get_argument(frame, 1));
  const char *end = format + (has_format ? SL_CHECK_STRING(frame, 1)->length : strlen(format));
  time_t timestamp = SL_GET_INTEGER_OR(frame, 2, time(nullptr));

  bool is_utc = *format == '!';
  if (is_utc) format++;
  struct tm date;
  if (!(is_utc ? gmtime_r : localtime_r)(&timestamp, &date)) {
    return sl_raise_error(frame, "date result cannot be represented in this installation");
  }
  if (strcmp(format, "*t") != 0) return format_date(frame, format, end, &date);
  size_t key_count = sizeof date_fields / sizeof *date_fields;
  return fill_date_table(frame, SL_TRY(sl_make_table(frame, 0, key_count)), &date);
}

static sonde_value builtin_os_difftime(sonde_frame *frame) {
  time_t end_time = SL_CHECK_INTEGER(frame, 1), start_time = SL_CHECK_INTEGER(frame, 2);
  return sonde_float(difftime(end_time, start_time));
}

static sonde_value builtin_os_clock(sonde_frame *) {
  return sonde_float((double)clock() / CLOCKS_PER_SEC);
}

// Files

static sonde_value builtin_os_remove(sonde_frame *frame) {
  const char *path = SL_CHECK_C_STRING(frame, 1);
  return remove(path) == 0 ? sonde_boolean(true) : sl_make_errno_results(frame, path);
}

static sonde_value builtin_os_rename(sonde_frame *frame) {
  const char *from = SL_CHECK_C_STRING(frame, 1), *to = SL_CHECK_C_STRING(frame, 2);
  return rename(from, to) == 0 ? sonde_boolean(true) : sl_make_errno_results(frame, nullptr);
}

static sonde_value builtin_os_tmpname(sonde_frame *frame) {
  char path[] = "/tmp/lua_XXXXXX";
  int descriptor = mkstemp(path);
  if (descriptor < 0) return sl_raise_error(frame, "unable to generate a unique filename");
  close(descriptor);
  return sl_make_c_string(frame, path);
}

// Process and environment

static sonde_value make_string_or_nil(sonde_frame *frame, const char *text) {
  return text ? sl_make_c_string(frame, text) : sonde_null();
}

static sonde_value builtin_os_getenv(sonde_frame *frame) {
  return make_string_or_nil(frame, getenv(SL_CHECK_C_STRING(frame, 1)));
}

static sonde_value builtin_os_setlocale(sonde_frame *frame) {
  static const char *const names[] = {"all",     "collate", "ctype", "monetary",
                                      "numeric", "time",    nullptr};
  static const int categories[] = {LC_ALL, LC_COLLATE, LC_CTYPE, LC_MONETARY, LC_NUMERIC, LC_TIME};
  const char *locale = SL_GET_C_STRING_OR(frame, 1, nullptr);
  int category = categories[sonde_as_integer(SL_TRY(sl_check_option(frame, 2, "all", names)))];
  if (locale) sl_get_state(frame)->locale_change_count++;
  return make_string_or_nil(frame, setlocale(category, locale));
}

static sonde_value builtin_os_execute(sonde_frame *frame) {
  const char *command = SL_GET_C_STRING_OR(frame, 1, nullptr);
  int status = system(command); // NOLINT(cert-env33-c,*-command-processor): as documented
  return command ? sl_make_command_results(frame, status) : sonde_boolean(status != 0);
}

static sonde_value builtin_os_exit(sonde_frame *frame) {
  sonde_value code = sl_get_argument(frame, 1);
  int status = code.type == SONDE_FALSE ? EXIT_FAILURE : EXIT_SUCCESS;
  if (code.type != SONDE_FALSE && code.type != SONDE_TRUE) {
    status = (int)SL_GET_INTEGER_OR(frame, 1, EXIT_SUCCESS);
  }
  sl_state *state = sl_get_state(frame);
  state->skips_finalizers = !sl_is_true(sl_get_argument(frame, 2));
  if (state->skips_finalizers) (void)fflush(nullptr); // no finalizer will flush the open files
  sl_set_field(&state->main->value, sonde_null());
  return sonde_make_exit_completion(status);
}

sonde_value sl_open_os(sonde_frame *frame) {
  static const sl_function_entry functions[] = {
      SL_BUILTIN("os.clock", builtin_os_clock, nullptr),
      SL_BUILTIN("os.date", builtin_os_date, nullptr),
      SL_BUILTIN("os.difftime", builtin_os_difftime, nullptr),
      SL_BUILTIN("os.execute", builtin_os_execute, nullptr),
      SL_BUILTIN("os.exit", builtin_os_exit, nullptr),
      SL_BUILTIN("os.getenv", builtin_os_getenv, nullptr),
      SL_BUILTIN("os.remove", builtin_os_remove, nullptr),
      SL_BUILTIN("os.rename", builtin_os_rename, nullptr),
      SL_BUILTIN("os.setlocale", builtin_os_setlocale, nullptr),
      SL_BUILTIN("os.time", builtin_os_time, nullptr),
      SL_BUILTIN("os.tmpname", builtin_os_tmpname, nullptr),
      {},
  };
  return sl_make_library(frame, functions, 0);
}
