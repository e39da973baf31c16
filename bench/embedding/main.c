// Usage: PROGRAM start|enter|call COUNT. Repeats the selected operation (state creation,
// host-to-guest call or guest-to-host call) COUNT times, and prints a checksum.
#include "host.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static long run_program_repeatedly(const char *text, long count) {
  host *guest = host_new();
  host_load(guest, text);
  long sum = 0;
  for (long i = 0; i < count; i++) sum += host_run(guest);
  host_delete(guest);
  return sum;
}

int main(int argc, char **argv) {
  if (argc != 3) return EXIT_FAILURE;
  long count = strtol(argv[2], nullptr, 10), sum = 0;
  if (strcmp(argv[1], "start") == 0) {
    for (long i = 0; i < count; i++) sum += run_program_repeatedly("return 1", 1);
  } else if (strcmp(argv[1], "enter") == 0) {
    sum = run_program_repeatedly("calls = (calls or 0) + 1 return calls", count);
  } else {
    sum = run_program_repeatedly("local s = 0 for i = 1, 1000 do s = s + twice(i) end return s",
                                 count / 1000);
  }
  printf("%ld\n", sum);
  return EXIT_SUCCESS;
}
