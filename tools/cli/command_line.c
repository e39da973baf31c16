#include "command_line.h"
#include "exit_hooks.h"
#include "source_filter.h"
#include <getopt.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

int sonde__launcher_print_error(const sonde_launcher *self, int status, const char *format, ...) {
  // Flushes stdout to preserve the output order if stdout and stderr are the same file. Skips the
  // flush after a termination signal, which must discard buffered output.
  if (!sonde__exit_hooks_get_signal()) fflush(stdout);
  va_list arguments;
  va_start(arguments, format);
  fprintf(stderr, "%s: ", self->name);
  vfprintf(stderr, format, arguments);
  fputc('\n', stderr);
  va_end(arguments);
  return status;
}

int sonde__launcher_report_error(const sonde_launcher *self, int status, sonde_error *error) {
  if (error->status == SONDE_NO_MEMORY) status = SONDE__EXIT_FAILED;
  sonde__launcher_print_error(self, status, "%s", sonde_error_message(error));
  sonde_error_clear(error);
  return status;
}

bool sonde__is_implicit_run(const char *first_argument) {
  return strcmp(first_argument, "-e") == 0 || strchr(first_argument, '/');
}

int sonde__parse_command_line(const sonde_launcher *self, int argc, char **argv,
                              sonde__command_line *out) {
  enum { LANGUAGE = 256, HELP, VERSION }; // above every short option character
  static const struct option launcher_options[] = {
      {"language", required_argument, nullptr, LANGUAGE},
      {"help", no_argument, nullptr, HELP},
      {"version", no_argument, nullptr, VERSION},
      {},
  };
  const char **option = out->options, **snippet = out->snippets;
  optind = sonde__is_implicit_run(argv[1]) ? 1 : 2;
  for (int option_code;
       (option_code = getopt_long(argc, argv, "+:e:h", launcher_options, nullptr)) != -1;) {
    const char *argument = argv[optind - 1];
    switch (option_code) {
    case 'e': *snippet++ = optarg; break;
    case LANGUAGE: out->language = optarg; break;
    case 'h':
    case HELP: out->shows_help = true; break;
    case VERSION: out->shows_version = true; break;
    case ':':
      return sonde__launcher_print_error(self, SONDE__EXIT_USAGE_ERROR, "%s requires a value",
                                         argument);
    default:
      if (optopt >= LANGUAGE)
        return sonde__launcher_print_error(self, SONDE__EXIT_USAGE_ERROR,
                                           "%s: the option does not take a value", argument);
      if (optopt)
        return sonde__launcher_print_error(self, SONDE__EXIT_USAGE_ERROR, "unknown option -%c",
                                           optopt);
      *option++ = argument; // an unrecognized long option is passed to the engine
    }
  }
  out->file = argv[optind];
  out->arguments = (sonde_arguments){argc, optind, (const char *const *)argv};
  return EXIT_SUCCESS;
}

const sonde_language *sonde__choose_language(const sonde_launcher *self,
                                             const sonde__command_line *request) {
  if (!request->language) {
    const sonde_language *found =
        sonde__find_language_for_file(self->languages, request->file ? request->file : "");
    return found ? found : self->languages[0];
  }
  const sonde_language *const *language = self->languages;
  while (*language && strcmp((*language)->id, request->language) != 0) language++;
  return *language;
}
