// getopt cannot parse this command line: options do not combine, and a value that starts with "-"
// must be attached to its option.
#include "options.h"
#include <string.h>

static bool takes_value(char letter) {
  return letter == 'e' || letter == 'l';
}

sl_option sl_options_read_option(const sl_options *self, int *index) {
  const char *const *values = self->arguments.values;
  const char *text = values[(*index)++];
  char letter = text[1];
  if (!takes_value(letter))
    return (sl_option){strchr("ivEW-", letter) && !text[2] ? letter : '\0', nullptr};
  if (text[2]) return (sl_option){letter, text + 2};
  bool has_value = *index < self->arguments.count && values[*index][0] != '-';
  return (sl_option){letter, has_value ? values[(*index)++] : nullptr};
}

static void print_usage_error(const char *program_name, const char *text, sl_option option) {
  if (option.letter) {
    (void)fprintf(stderr, "%s: '%s' needs argument\n", program_name, text);
  } else {
    (void)fprintf(stderr, "%s: unrecognized option '%s'\n", program_name, text);
  }
  (void)fprintf(stderr,
                "usage: %s [options] [script [args]]\n"
                "Available options are:\n"
                "  -e stat   execute string 'stat'\n"
                "  -i        enter interactive mode after executing 'script'\n"
                "  -l mod    require library 'mod' into global 'mod'\n"
                "  -l g=mod  require library 'mod' into global 'g'\n"
                "  -v        show version information\n"
                "  -E        ignore environment variables\n"
                "  -W        turn warnings on\n"
                "  --        stop handling options\n"
                "  -         stop handling options and execute stdin\n",
                program_name);
}

bool sl_options_parse(int argc, char **argv, sl_options *out) {
  *out = (sl_options){.program_name = argc > 0 && argv[0][0] ? argv[0] : "lua",
                      .arguments = {argc, argc, (const char *const *)argv}};
  int index = 1;
  while (index < argc && argv[index][0] == '-') {
    const char *text = argv[index];
    out->script_is_stdin = text[1] == '\0';
    if (out->script_is_stdin) break;
    sl_option option = sl_options_read_option(out, &index);
    if (!option.letter || (takes_value(option.letter) && !option.value)) {
      print_usage_error(out->program_name, text, option);
      return false;
    }
    if (option.letter == '-') break;
    out->has_statement |= option.letter == 'e';
    out->is_interactive |= option.letter == 'i';
    out->shows_version |= option.letter == 'i' || option.letter == 'v';
    out->ignores_environment |= option.letter == 'E';
  }
  if (index < argc) out->arguments.script = index;
  return true;
}
