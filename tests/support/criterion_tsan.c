// A workaround that lets Criterion run under ThreadSanitizer.
//
// Criterion maps the memory that it shares with each test at 0x200000000000 + (rand_r() << 24), and
// crashes if the mapping fails. The sanitizer reserves nearly all of that address range. For calls
// from libcriterion only, this rand_r returns values that select an address in the application's
// range.
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#ifndef __has_feature
#define __has_feature(feature) 0
#endif
#if defined(__x86_64__) && (defined(__SANITIZE_THREAD__) || __has_feature(thread_sanitizer))

int rand_r(unsigned *seed) {
  int (*original)(unsigned *) = (int (*)(unsigned *))dlsym(RTLD_NEXT, "rand_r");
  int number = original(seed);
  Dl_info caller;
  if (!dladdr(__builtin_return_address(0), &caller) || !strstr(caller.dli_fname, "libcriterion")) {
    return number;
  }
  return (int)((0x566000000000 - 0x200000000000) >> 24) + number % 4096;
}

#endif
