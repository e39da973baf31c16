#include "tests/support/support.h"
#include <ftw.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

static char temp_directory[PATH_MAX];

void enter_temp_directory(void) {
  char name[] = P_tmpdir "/sonde-test-XXXXXX";
  cr_assert(mkdtemp(name) && realpath(name, temp_directory) && chdir(temp_directory) == 0);
}

static int remove_entry(const char *path, const struct stat *, int, struct FTW *) {
  return remove(path);
}

void remove_temp_directory(void) {
  nftw(temp_directory, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

const char *get_temp_directory(void) {
  return temp_directory;
}

void file_write(const char *path, const char *contents) {
  FILE *file = fopen(path, "we");
  cr_assert(file, "cannot write %s", path);
  cr_assert(fputs(contents, file) != EOF && fclose(file) == 0);
}

const char *file_read(const char *path) {
  FILE *file = fopen(path, "re");
  cr_assert(file, "cannot read %s", path);
  const char *contents = read_stream(file);
  cr_assert(fclose(file) == 0);
  return contents;
}
