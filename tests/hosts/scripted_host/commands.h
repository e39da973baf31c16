#ifndef SONDE_TESTS_SCRIPTED_HOST_COMMANDS_H
#define SONDE_TESTS_SCRIPTED_HOST_COMMANDS_H

// Executes the null-terminated `commands`, each of the form NAME or NAME=ARGUMENT; see commands.c.
// Exits with status 99 if a command fails.
void run_commands(char **commands);

#endif
