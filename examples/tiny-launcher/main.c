// A standalone launcher for one language, with all the commands and tool options of `sonde`.
#include <sonde/launcher.h>
#include <sonde/tiny.h>

int main(int argc, char **argv) {
  static const sonde_language *const languages[] = {&sonde_tiny, nullptr};
  return sonde_launch(&(sonde_launcher){.name = "tiny", .version = "1.0", .languages = languages},
                      argc, argv);
}
