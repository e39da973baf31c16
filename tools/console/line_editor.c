#include "line_editor.h"
#include <ctype.h>
#include <errno.h>
#include <histedit.h>
#include <langinfo.h>
#include <locale.h>
#include <signal.h>
#include <sonde/array.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

constexpr int HISTORY_SIZE = 1000;
constexpr size_t DEFAULT_COLUMN_COUNT = 80;

struct sonde__line_editor {
  sonde__line_editor_config config;
  EditLine *editor; // nullptr unless standard input and output are terminals
  History *history;
  char *history_path; // nullptr if history is not saved
  locale_t locale;    // the user's locale; installed only during libedit calls
  char *prompt;       // set during sonde__line_editor_read
  bool is_cancelled;
};

struct sonde__completions {
  SONDE_ARRAY(char *) words;
};

static sonde__line_editor *get_line_editor(EditLine *editor) {
  sonde__line_editor *self;
  el_get(editor, EL_CLIENTDATA, &self);
  return self;
}

// Tab completion

void sonde__completions_add(sonde__completions *self, const char *word) {
  char *copy = strdup(word);
  if (copy && !sonde_array_push(&self->words, copy)) free(copy);
}

static int compare_words(const void *first, const void *second) {
  return strcmp(*(char *const *)first, *(char *const *)second);
}

// Prints the sorted `words` without duplicates, and breaks lines only between words.
static void print_words(char *const *words, size_t count) {
  struct winsize size = {};
  ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
  size_t column_count = size.ws_col ? size.ws_col : DEFAULT_COLUMN_COUNT, column = column_count;
  for (size_t i = 0; i < count; i++) {
    if (i > 0 && strcmp(words[i], words[i - 1]) == 0) continue;
    size_t width = strlen(words[i]) + 2;
    bool starts_line = column + width > column_count;
    column = starts_line ? width : column + width;
    printf("%s%s", starts_line ? "\n" : "  ", words[i]);
  }
  putchar('\n');
}

// Inserts the text that follows the first `length` bytes in all `words`. If there is none, lists
// the words. Returns a libedit action.
static unsigned char apply_completions(EditLine *editor, char **words, size_t count,
                                       size_t length) {
  if (count == 0) return CC_ERROR;
  qsort((void *)words, count, sizeof *words, compare_words);
  char *first = words[0], *last = words[count - 1];
  size_t common_length = length;
  while (first[common_length] && first[common_length] == last[common_length]) common_length++;
  if (common_length > length) {
    first[common_length] = '\0';
    el_insertstr(editor, first + length);
    return CC_REFRESH;
  }
  if (strcmp(first, last) == 0) return CC_NORM;
  print_words(words, count);
  return CC_REDISPLAY;
}

// Returns true if more input has already arrived, as it has in the middle of pasted text.
static bool has_pending_input(void) {
  int size = 0;
  return ioctl(STDIN_FILENO, FIONREAD, &size) == 0 && size > 0;
}

static unsigned char handle_tab_key(EditLine *editor, int) {
  const sonde__line_editor *self = get_line_editor(editor);
  const LineInfo *line = el_line(editor);
  char *input = strndup(line->buffer, (size_t)(line->cursor - line->buffer));
  if (!input) return CC_ERROR;
  unsigned char action = CC_REFRESH;
  if (self->config.accepts_tabs && (!input[strspn(input, " \t")] || has_pending_input())) {
    el_insertstr(editor, "\t");
  } else {
    sonde__completions found = {};
    size_t length = self->config.complete(self->config.data, input, &found);
    action = apply_completions(editor, found.words.items, found.words.count, length);
    while (found.words.count > 0) free(sonde_array_pop(&found.words));
    sonde_array_free(&found.words);
  }
  free(input);
  return action;
}

// Signal keys. While a line is edited, the terminal delivers them as input instead of sending
// signals, so they cannot race with the read or leave the terminal in non-canonical mode.

static unsigned char cancel_line(EditLine *editor, int) {
  get_line_editor(editor)->is_cancelled = true;
  fputs("^C", stdout);
  return CC_EOF;
}

static unsigned char signal_process_group(EditLine *editor, int signal_number) {
  el_set(editor, EL_PREP_TERM, false);
  kill(0, signal_number);
  el_set(editor, EL_PREP_TERM, true);
  return CC_REDISPLAY;
}

static unsigned char send_suspend_signal(EditLine *editor, int) {
  return signal_process_group(editor, SIGTSTP);
}

static unsigned char send_quit_signal(EditLine *editor, int) {
  return signal_process_group(editor, SIGQUIT);
}

// History

// Returns a history with the entries of the file at `path`, which may be nullptr. Returns nullptr
// on allocation failure.
static History *load_history(const char *path) {
  History *entries = history_init();
  if (!entries) return nullptr;
  HistEvent event;
  history(entries, &event, H_SETSIZE, HISTORY_SIZE);
  history(entries, &event, H_SETUNIQUE, true);
  if (path) history(entries, &event, H_LOAD, path);
  return entries;
}

void sonde__line_editor_add_history(sonde__line_editor *self, const char *entry) {
  if (!self->editor || !*entry || isspace((unsigned char)*entry)) return;
  locale_t previous_locale = uselocale(self->locale);
  HistEvent event;
  history(self->history, &event, H_ENTER, entry);
  // Reloading the file preserves the entries of concurrent sessions. H_SAVE sets its mode to 0600.
  History *saved = self->history_path ? load_history(self->history_path) : nullptr;
  if (saved) {
    history(saved, &event, H_ENTER, entry);
    history(saved, &event, H_SAVE, self->history_path);
    history_end(saved);
  }
  uselocale(previous_locale);
}

// Lifecycle

static char *get_prompt(EditLine *editor) {
  return get_line_editor(editor)->prompt;
}

// Returns the user's locale, or a UTF-8 locale if it is missing or is ASCII, in which libedit would
// discard all other characters. On failure, returns 0, for which uselocale keeps the current
// locale.
static locale_t create_locale(void) {
  locale_t locale = newlocale(LC_CTYPE_MASK, "", (locale_t)0);
  if (locale && strcmp(nl_langinfo_l(CODESET, locale), "ANSI_X3.4-1968") != 0) return locale;
  if (locale) freelocale(locale);
  return newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

// Uses el_wset, because el_set leaks its wide-character copies of the strings.
static void bind_key(EditLine *editor, const wchar_t *key, const wchar_t *name,
                     unsigned char (*handler)(EditLine *, int)) {
  el_wset(editor, EL_ADDFN, name, name, handler);
  el_wset(editor, EL_BIND, key, name, nullptr);
}

static void start_editor(sonde__line_editor *self) {
  const char *home = secure_getenv("HOME");
  if (!home || !*home ||
      asprintf(&self->history_path, "%s/%s", home, self->config.history_name) < 0)
    self->history_path = nullptr;
  self->history = load_history(self->history_path);
  self->editor = self->history ? el_init("sonde", stdin, stdout, stderr) : nullptr;
  if (!self->editor) return;

  el_set(self->editor, EL_CLIENTDATA, self);
  el_set(self->editor, EL_EDITOR, "emacs");
  el_set(self->editor, EL_PROMPT_ESC, get_prompt, '\1');
  el_set(self->editor, EL_HIST, history, self->history);
  el_set(self->editor, EL_SETTY, "-d", "-isig", nullptr);
  el_set(self->editor, EL_BIND, "^R", "em-inc-search-prev", nullptr);
  el_set(self->editor, EL_BIND, "^W", "ed-delete-prev-word", nullptr);
  el_set(self->editor, EL_BIND, "\\e[3~", "ed-delete-next-char", nullptr);
  bind_key(self->editor, L"^I", L"complete", handle_tab_key);
  bind_key(self->editor, L"^C", L"cancel-line", cancel_line);
  bind_key(self->editor, L"^Z", L"send-suspend-signal", send_suspend_signal);
  bind_key(self->editor, L"\034", L"send-quit-signal", send_quit_signal);
  el_source(self->editor, nullptr); // loads ~/.editrc
}

sonde__line_editor *sonde__line_editor_new(const sonde__line_editor_config *config) {
  sonde__line_editor *self = calloc(1, sizeof *self);
  if (!self) return nullptr;
  self->config = *config;
  if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO)) return self;
  self->locale = create_locale();
  locale_t previous_locale = uselocale(self->locale);
  start_editor(self);
  uselocale(previous_locale);
  return self;
}

void sonde__line_editor_delete(sonde__line_editor *self) {
  if (!self) return;
  if (self->editor) el_end(self->editor);
  if (self->history) history_end(self->history);
  if (self->locale) freelocale(self->locale);
  free(self->history_path);
  free(self);
}

// Line input

// Returns a copy of `prompt` in libedit's syntax, or nullptr on allocation failure. libedit
// delimits invisible text with \1 on both sides. It omits such text at the end of the prompt,
// typically a color reset, so the preceding character is moved after it.
static char *convert_prompt(const char *prompt) {
  char *copy = strdup(prompt);
  if (!copy) return nullptr;
  char *start = strrchr(copy, '\1'), *end = start ? strchr(start, '\2') : nullptr;
  if (end && !end[1] && start > copy && start[-1] >= ' ' && isascii(start[-1])) {
    char last_character = start[-1];
    memmove(start - 1, start, strlen(start));
    *end = last_character;
  }
  for (char *marker = copy; (marker = strchr(marker, '\2'));) *marker = '\1';
  return copy;
}

static char *read_line_with_editor(sonde__line_editor *self, const char *prompt) {
  self->prompt = convert_prompt(prompt);
  if (!self->prompt) return nullptr;
  locale_t previous_locale = uselocale(self->locale);
  el_resize(self->editor);
  // libedit would print the prompt first, and the terminal would process the keys typed in between.
  el_set(self->editor, EL_PREP_TERM, true);
  int count;
  const char *line = el_gets(self->editor, &count);
  if (!line && count < 0 && errno == EINTR) self->is_cancelled = true;
  uselocale(previous_locale);
  free(self->prompt);
  self->prompt = nullptr;
  return line && !self->is_cancelled ? strdup(line) : nullptr;
}

// Reads one byte at a time, so that no input after the line is consumed.
static char *read_line_unbuffered(const char *prompt) {
  for (; *prompt; prompt++) {
    if (*prompt != '\1' && *prompt != '\2') putchar(*prompt);
  }
  fflush(stdout);
  char *line = nullptr, byte = '\0';
  size_t length = 0;
  FILE *out = open_memstream(&line, &length);
  if (!out) return nullptr;
  while (byte != '\n') {
    ssize_t size = read(STDIN_FILENO, &byte, 1);
    if (size > 0) fputc(byte, out);
    if (size == 0 || (size < 0 && errno != EINTR)) break;
  }
  if (fclose(out) == 0 && length > 0) return line;
  free(line);
  return nullptr;
}

// Removes a leading byte-order mark, and a trailing LF or CRLF.
static void trim_line(char *line) {
  static const char byte_order_mark[] = {'\xEF', '\xBB', '\xBF'};
  size_t start =
      strncmp(line, byte_order_mark, sizeof byte_order_mark) ? 0 : sizeof byte_order_mark;
  size_t end = strlen(line);
  if (end > start && line[end - 1] == '\n') end--;
  if (end > start && line[end - 1] == '\r') end--;
  memmove(line, line + start, end - start);
  line[end - start] = '\0';
}

char *sonde__line_editor_read(sonde__line_editor *self, const char *prompt, bool *is_cancelled) {
  self->is_cancelled = false;
  fflush(stdout);
  char *line = self->editor ? read_line_with_editor(self, prompt) : read_line_unbuffered(prompt);
  if (line) trim_line(line);
  if (!line) putchar('\n');
  if (line && self->config.echoes_input && !isatty(STDIN_FILENO)) puts(line);
  fflush(stdout);
  *is_cancelled = self->is_cancelled;
  return line;
}
