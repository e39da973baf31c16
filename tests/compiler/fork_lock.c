// Tests a `fork` that starts while the compiler thread holds the tree lock.
#include "tests/compiler/support.h"
#include <pthread.h>
#include <sonde/tiny.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_t fork_thread;
static atomic_bool has_forked, has_logged, has_forked_during_install;

static void *fork_and_reap_child(void *unused) {
  pid_t child = fork();
  if (child == 0) _exit(0);
  has_forked = true;
  waitpid(child, nullptr, 0);
  return unused;
}

// The write callback of the error stream. Starts a `fork` on the first log line, which is written
// during code installation, under the tree lock.
static ssize_t fork_on_first_log_write(void *unused, const char *, size_t size) {
  if (has_logged) return (ssize_t)size;
  pthread_create(&fork_thread, nullptr, fork_and_reap_child, unused);
  usleep(100000); // long enough for an unblocked fork to complete
  has_forked_during_install = has_forked;
  has_logged = true;
  return (ssize_t)size;
}

Test(fork_lock, fork_blocks_until_code_is_installed, .timeout = 300) {
  host self = {
      .out = tmpfile(),
      .err = fopencookie(nullptr, "w", (cookie_io_functions_t){.write = fork_on_first_log_write})};
  cr_assert(self.err && setvbuf(self.err, nullptr, _IONBF, 0) == 0);
  sonde_engine_config config = {.languages = (const sonde_language *[]){&sonde_tiny, nullptr},
                                .options = SONDE_STRINGS("--compiler.log"),
                                .ignores_environment = true,
                                .out = self.out,
                                .err = self.err};
  cr_assert(sonde_engine_new(&config, &self.engine, nullptr) == SONDE_OK &&
            sonde_context_new(self.engine, "tiny", &self.context, nullptr) == SONDE_OK);
  while (!has_logged) {
    cr_assert(host_run(&self, "let i = 0; while i < 100000 { i = i + 1; }") == SONDE_OK);
  }
  pthread_join(fork_thread, nullptr);
  cr_assert(has_forked && !has_forked_during_install);
  host_close(&self);
}
