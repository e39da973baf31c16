// Line input for a prompt in any language. If standard input and output are terminals, libedit
// provides editing, history and completion. The editor installs no signal handler, and changes the
// terminal modes only during sonde__line_editor_read. One thread at a time may use it.
#ifndef SONDE_CONSOLE_LINE_EDITOR_H
#define SONDE_CONSOLE_LINE_EDITOR_H

#include <stddef.h>

typedef struct sonde__line_editor sonde__line_editor;
typedef struct sonde__completions sonde__completions;

// Adds the completions of the last word of `input`, which is the text before the cursor, to `out`.
// Each completion starts with that word. Returns the length of the word in bytes.
typedef size_t sonde__complete_fn(void *data, const char *input, sonde__completions *out);

// Adds a copy of `word`. Ignores a duplicate, and omits `word` on allocation failure.
void sonde__completions_add(sonde__completions *self, const char *word);

typedef struct sonde__line_editor_config {
  const char *history_name; // the name of the history file in the home directory
  sonde__complete_fn *complete;
  void *data;        // passed to `complete`
  bool echoes_input; // copy each line to standard output if standard input is not a terminal
  bool accepts_tabs; // Tab inserts a tab character in indentation and in pasted text
} sonde__line_editor_config;

// Returns nullptr on allocation failure.
sonde__line_editor *sonde__line_editor_new(const sonde__line_editor_config *config);

// `self` may be nullptr.
void sonde__line_editor_delete(sonde__line_editor *self);

// Prints `prompt` and reads one line. As for readline, the bytes \1 and \2 in `prompt` delimit text
// that has no width. Returns the line without its terminator, which the caller frees. Returns
// nullptr at the end of the input, on failure, or if Ctrl-C cancels the line; `*is_cancelled`
// identifies the last case. In all three, it prints a newline. The input after the line remains
// available to other readers.
char *sonde__line_editor_read(sonde__line_editor *self, const char *prompt, bool *is_cancelled);

// Appends `entry`, which may have several lines, to the history and to the history file. Ignores an
// entry that is empty or starts with whitespace.
void sonde__line_editor_add_history(sonde__line_editor *self, const char *entry);

#endif
