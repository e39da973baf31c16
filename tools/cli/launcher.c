#include "../exec/exec.h"
#include "command_line.h"
#include "merge.h"
#include "run_command.h"
#include <getopt.h>
#include <sonde/conformance.h>
#include <stdlib.h>
#include <string.h>

static int print_version(const sonde_launcher *self) {
  printf("%s %s\n", self->name, self->version);
  return EXIT_SUCCESS;
}

static int print_help(const sonde_launcher *self) {
  printf("Usage: %s run [OPTION...] FILE [ARG...]\n", self->name);
  if (self->exec) printf("       %s exec [OPTION...] -- COMMAND [ARG...]\n", self->name);
  printf("       %s debug [OPTION...] FILE [ARG...]\n"
         "       %s dap [OPTION...]\n"
         "       %s merge [-o OUT] REPORT.json...\n"
         "       %s check SAMPLE...\n\n",
         self->name, self->name, self->name, self->name);
  if (self->exec) {
    printf("exec runs COMMAND, substitutes this implementation for each %s in its\n"
           "  process tree, and writes one report for all of the processes.\n",
           self->exec->runtime_name);
  }
  puts("debug runs FILE under the terminal debugger.\n"
       "dap serves the Debug Adapter Protocol to an editor.\n"
       "check reports the tool requirements that a language does not satisfy.\n"
       "merge sums the reports of several runs into OUT, or prints a summary.\n"
       "run executes FILE, or standard input if FILE is -. Options end at FILE.\n\n"
       "  -e CODE                     run CODE before FILE, if any; may be repeated\n"
       "  --language=ID               override the language selected by FILE's extension\n"
       "  --help                      show this help\n"
       "  --version                   show the version\n\n"
       "These options can also be set in the environment variable SONDE_OPTIONS:\n");
  sonde_engine_print_options(&(sonde_engine_config){.tools = self->tools}, stdout);
  printf("\nLanguages:");
  for (const sonde_language *const *language = self->languages; *language; language++) {
    bool is_default = language == self->languages;
    printf("%s %s (%s%s)", is_default ? "" : ",", (*language)->id, (*language)->extension,
           is_default ? ", the default" : "");
  }
  puts("\nExit status: the program's own; 1 for an uncaught error; 2 for a usage error;\n"
       "124 if a tool or a limit terminated the program.");
  if (self->exec)
    puts("exec exits with 126 if COMMAND cannot be executed, and 127 if it is not found.");
  return EXIT_SUCCESS;
}

static int execute_command_line(const sonde_launcher *self, const sonde__command_line *request) {
  if (request->shows_help) return print_help(self);
  if (request->shows_version) return print_version(self);
  if (request->command != SONDE__EXEC) return sonde__run_command(self, request);
  if (request->language || request->snippets[0])
    return sonde__launcher_print_error(self, SONDE__EXIT_USAGE_ERROR,
                                       "exec does not accept -e or --language");
  if (!request->file)
    return sonde__launcher_print_error(
        self, SONDE__EXIT_USAGE_ERROR,
        "missing command; usage: %s exec [OPTION...] -- COMMAND [ARG...]", self->name);
  return sonde__exec_command(self, request->options,
                             (char *const *)request->arguments.values + request->arguments.script);
}

static int handle_command_with_options(const sonde_launcher *self, sonde__command_kind command,
                                       int argc, char **argv) {
  const char **lists = calloc(2 * (size_t)argc, sizeof *lists);
  if (!lists)
    return sonde__launcher_print_error(self, SONDE__EXIT_FAILED,
                                       "out of memory allocating the lists for %d arguments", argc);
  sonde__command_line request = {command, .options = lists, .snippets = lists + argc};
  int status = sonde__parse_command_line(self, argc, argv, &request);
  if (status == EXIT_SUCCESS) status = execute_command_line(self, &request);
  free(lists);
  return status;
}

static int handle_merge_command(const sonde_launcher *self, int argc, char **argv) {
  if (argc > 2 && strcmp(argv[2], "--help") == 0) return print_help(self);
  const char *output = "";
  optind = 2;
  for (int option_code; (option_code = getopt(argc, argv, ":o:")) != -1;) {
    if (option_code != 'o')
      return sonde__launcher_print_error(
          self, SONDE__EXIT_USAGE_ERROR, "%s -%c; usage: %s merge [-o OUT] REPORT.json...",
          option_code == ':' ? "missing value for" : "unknown option", optopt, self->name);
    output = optarg;
  }
  sonde_error error = {};
  error.status =
      sonde__merge_reports(output, (const char *const *)argv + optind, stdout, stderr, &error);
  if (error.status != SONDE_OK)
    return sonde__launcher_report_error(self, SONDE__EXIT_USAGE_ERROR, &error);
  return fflush(stdout) == 0
             ? EXIT_SUCCESS
             : sonde__launcher_print_error(self, SONDE__EXIT_FAILED, "cannot write to stdout: %m");
}

// The extension of the first sample selects the language.
static int handle_check_command(const sonde_launcher *self, int argc, char **argv) {
  if (argc < 3)
    return sonde__launcher_print_error(self, SONDE__EXIT_USAGE_ERROR,
                                       "check requires at least one SAMPLE file");
  const sonde_language *language =
      sonde__choose_language(self, &(sonde__command_line){.file = argv[2]});
  sonde_conformance result;
  sonde_error error = {};
  if (sonde_check_language(language, (const char *const *)argv + 2, stdout, &result, &error) !=
      SONDE_OK) {
    return sonde__launcher_report_error(self, SONDE__EXIT_USAGE_ERROR, &error);
  }
  return result.faults == 0 ? EXIT_SUCCESS : SONDE__EXIT_FAILED;
}

static int dispatch_command(const sonde_launcher *self, int argc, char **argv) {
  if (argc < 2)
    return sonde__launcher_print_error(self, SONDE__EXIT_USAGE_ERROR, "no command; see %s --help",
                                       self->name);
  const char *command = argv[1];
  if (strcmp(command, "run") == 0) return handle_command_with_options(self, SONDE__RUN, argc, argv);
  if (strcmp(command, "debug") == 0)
    return handle_command_with_options(self, SONDE__DEBUG, argc, argv);
  if (strcmp(command, "dap") == 0) return handle_command_with_options(self, SONDE__DAP, argc, argv);
  if (self->exec && strcmp(command, "exec") == 0)
    return handle_command_with_options(self, SONDE__EXEC, argc, argv);
  if (strcmp(command, "check") == 0) return handle_check_command(self, argc, argv);
  if (strcmp(command, "merge") == 0) return handle_merge_command(self, argc, argv);
  if (strcmp(command, "--help") == 0 || strcmp(command, "-h") == 0) return print_help(self);
  if (strcmp(command, "--version") == 0) return print_version(self);
  if (sonde__is_implicit_run(command))
    return handle_command_with_options(self, SONDE__RUN, argc, argv);
  return sonde__launcher_print_error(self, SONDE__EXIT_USAGE_ERROR,
                                     "unknown command '%s'; try %s run [OPTION...] FILE", command,
                                     self->name);
}

int sonde_launch(const sonde_launcher *self, int argc, char **argv) {
  sonde_launcher launcher = *self;
  if (!launcher.tools) launcher.tools = sonde_standard_tools;
  return dispatch_command(&launcher, argc, argv);
}
