#include "commands.h"

int main(int, char **argv) {
  run_commands(argv + 1);
}
