// Replaces `stdin` in the replacement library's copy of Jansson; see CMakeLists.txt. Jansson only
// compares a stream with it, to name the stream in an error.
#include <stdio.h>

[[gnu::visibility("hidden")]] FILE *sonde__jansson_stdin;
