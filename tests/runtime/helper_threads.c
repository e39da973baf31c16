// Tests helper threads, private descriptor tables and private files.
#include "tests/support/support.h"
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sonde/helper_thread.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(helper_threads, .init = enter_temp_directory, .fini = remove_temp_directory);

static void *read_signal_mask(void *mask) {
  pthread_sigmask(SIG_BLOCK, nullptr, mask);
  return nullptr;
}

Test(helper_threads, block_all_signals_and_preserve_caller_mask) {
  sonde_descriptor_table *tables[] = {nullptr, sonde_descriptor_table_new(nullptr, 0)};
  for (size_t i = 0; i < 2; i++) {
    pthread_t thread;
    sigset_t mask;
    cr_assert(sonde_helper_thread_start(&thread, tables[i], read_signal_mask, &mask) == 0);
    pthread_join(thread, nullptr);
    cr_assert(sigismember(&mask, SIGHUP) && sigismember(&mask, SIGRTMAX));
    read_signal_mask(&mask);
    cr_assert(!sigismember(&mask, SIGHUP));
    sonde_descriptor_table_delete(tables[i]);
  }
}

static int write_byte(void *fd) {
  return write(*(int *)fd, "x", 1) == 1 ? 0 : errno;
}

Test(helper_threads, table_contains_only_requested_descriptors) {
  int omitted[2], requested[2];
  cr_assert(pipe2(omitted, O_NONBLOCK) == 0 && pipe2(requested, O_NONBLOCK) == 0);
  int duplicate = requested[1];
  sonde_descriptor_table *table = sonde_descriptor_table_new(&duplicate, 1);
  cr_assert(table && close(omitted[1]) == 0 && close(requested[1]) == 0);

  char byte;
  cr_assert(read(omitted[0], &byte, 1) == 0, "expected end of file: no write end is open");
  cr_assert(sonde_descriptor_table_call(table, write_byte, &duplicate) == 0);
  cr_assert(read(requested[0], &byte, 1) == 1);
  cr_assert(sonde_descriptor_table_call(table, write_byte, &(int){STDERR_FILENO}) == EBADF);
  cr_assert(sonde_descriptor_table_call(nullptr, write_byte, &(int){STDOUT_FILENO}) == EBADF);
  sonde_descriptor_table_delete(table);
  cr_assert(!sonde_descriptor_table_new(&requested[1], 1) && errno == EBADF);
}

Test(helper_threads, private_file_uses_no_program_descriptor) {
  int lowest_unused = dup(STDERR_FILENO);
  close(lowest_unused);
  FILE *file = sonde_open_private_file("private", O_RDWR | O_CREAT, 0600);
  cr_assert(file && open("public", O_WRONLY | O_CREAT, 0600) == lowest_unused);
  const char *text = repeat_string("0123456789", 20000);
  cr_assert(fputs(text, file) >= 0 && fflush(nullptr) == 0);
  cr_assert(strcmp(read_stream(file), text) == 0 && fclose(file) == 0);
  cr_assert(strcmp(file_read("private"), text) == 0);
  assert_string_equal(file_read("public"), "");
}

Test(helper_threads, private_file_reports_errors) {
  cr_assert(!sonde_open_private_file("missing", O_RDONLY, 0) && errno == ENOENT);
  FILE *file = sonde_open_private_file("/dev/full", O_WRONLY, 0);
  cr_assert(file && fputs("text", file) >= 0);
  cr_assert(fclose(file) != 0 && errno == ENOSPC);
}

Test(helper_threads, forked_child_does_not_flush_private_file) {
  FILE *file = sonde_open_private_file("private", O_WRONLY | O_CREAT, 0600);
  cr_assert(file && fputs("once", file) >= 0);
  pid_t child = fork();
  if (child == 0) _exit(fclose(file) == 0);
  int status;
  cr_assert(waitpid(child, &status, 0) == child && status == 0 && fclose(file) == 0);
  assert_string_equal(file_read("private"), "once");
}
