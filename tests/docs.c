// Checks that each code block after a `<!-- PATH -->` marker in the manual is a verbatim excerpt of
// that file, so that the samples are known to compile.
#include "tests/support/support.h"

Test(docs, code_blocks_match_source_files) {
  size_t count = 0;
  const char *page = file_read(SONDE_SOURCE_DIR "/docs/writing-a-language.md");
  for (const char *marker = strstr(page, "<!-- "); marker;
       marker = strstr(marker + 1, "<!-- "), count++) {
    const char *name = marker + strlen("<!-- "),
               *code = strstr(marker, "```c\n") + strlen("```c\n");
    const char *path = format_string(SONDE_SOURCE_DIR "/%.*s", (int)strcspn(name, " "), name);
    const char *quoted = format_string("%.*s", (int)(strstr(code, "```") - code), code);
    cr_assert(strstr(file_read(path), quoted), "%s does not contain:\n%s", path, quoted);
  }
  cr_assert(count > 0);
}
