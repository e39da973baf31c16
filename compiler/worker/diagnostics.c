#include "compiler/worker/diagnostics.h"
#include "compiler/worker/crash_report.h"
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

constexpr size_t MAX_MESSAGE_LENGTH = 1024;

static bool is_replay;

void enable_replay_output(void) {
  is_replay = true;
}

static void print_message(sonde__message_type type, uint64_t address, const char *body,
                          size_t size) {
  switch (type) {
  case SONDE__MESSAGE_PHASE:
    printf("phase %d (%s)\n", (int)address, sonde__phase_to_string(address));
    break;
  case SONDE__MESSAGE_CODE: printf("compiled: %zu bytes\n", size); break;
  case SONDE__MESSAGE_BAILOUT: printf("bailout: %.*s\n", (int)size, body); break;
  case SONDE__MESSAGE_MEMORY_LIMIT: puts("bailout: heap limit exceeded"); break;
  case SONDE__MESSAGE_FAILURE: printf("failed: %.*s\n", (int)size, body); break;
  default: break;
  }
}

void send_message(sonde__message_type type, uint64_t address, const void *body, size_t size) {
  if (is_replay) {
    print_message(type, address, body, size);
  } else {
    sonde__message_header header = {type, address, size};
    fwrite(&header, sizeof header, 1, stdout);
    fwrite(body, 1, size, stdout);
  }
  if (fflush(stdout) != 0) _Exit(EXIT_FAILURE); // the host has disconnected
}

[[gnu::format(printf, 2, 0)]] static void
send_formatted_message(sonde__message_type type, const char *format, va_list arguments) {
  char message[MAX_MESSAGE_LENGTH];
  vsnprintf(message, sizeof message, format, arguments);
  send_message(type, 0, message, strcspn(message, "\n"));
}

void exit_with_failure(const char *format, ...) {
  send_crash_report();
  va_list arguments;
  va_start(arguments, format);
  send_formatted_message(SONDE__MESSAGE_FAILURE, format, arguments);
  va_end(arguments);
  _Exit(EXIT_FAILURE);
}

void raise_bailout(jmp_buf bailout_target, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  send_formatted_message(SONDE__MESSAGE_BAILOUT, format, arguments);
  va_end(arguments);
  longjmp(bailout_target, 1);
}
