// sonde-compiler: reads compiler/protocol.h messages from standard input and writes responses to
// standard output, until the host disconnects. With a snapshot file as its argument, it replays the
// compilation and prints human-readable output.
#include "compiler/worker/crash_report.h"
#include "compiler/worker/phases.h"
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

constexpr int EXIT_USAGE = 2;

typedef struct worker {
  llvm_backend backend;
  bitcode_modules modules;
  memory_arena arena; // reset after each compilation
  received_snapshot snapshot;
  const uint64_t *addresses; // the address table of the next module
  size_t address_count;
  FILE *ir;
  bool has_responded, has_compiled; // status of the last request
} worker;

static int compare_regions(const void *a, const void *b) {
  uint64_t first = ((const region *)a)->address, second = ((const region *)b)->address;
  return (first > second) - (first < second);
}

static void compile_snapshot(worker *self) {
  received_snapshot *snapshot = &self->snapshot;
  if (snapshot->regions.count > 0) {
    qsort(snapshot->regions.items, snapshot->regions.count, sizeof(region), compare_regions);
  }

  self->has_compiled = run_phases(&self->backend, &self->modules, snapshot, &self->arena, self->ir);
  self->has_responded = true;

  sonde_array_free(&snapshot->regions);
  *snapshot = (struct received_snapshot){};
  arena_destroy(&self->arena);
  arena_init(&self->arena);
}

[[noreturn]] static void reject_input(void) {
  exit_with_failure("the input is not a snapshot from this version of Sonde (protocol version %u)",
                    (unsigned)SONDE__PROTOCOL_VERSION);
}

static void copy_message_body(void *destination, size_t size, const sonde__message_header *header,
                              const void *body) {
  if (header->size != size) reject_input();
  memcpy(destination, body, size);
}

static void handle_message(worker *self, const sonde__message_header *header, const void *body) {
  received_snapshot *snapshot = &self->snapshot;
  switch (header->type) {
  case SONDE__MESSAGE_SYMBOL: backend_define_symbol(&self->backend, body, header->address); break;
  case SONDE__MESSAGE_ADDRESSES:
    self->addresses = body;
    self->address_count = header->size / sizeof *self->addresses;
    break;
  case SONDE__MESSAGE_MODULE:
    modules_add(&self->modules, body, header->size, self->addresses, self->address_count);
    break;
  case SONDE__MESSAGE_OPTIONS:
    if (header->address != SONDE__PROTOCOL_VERSION) reject_input();
    copy_message_body(&snapshot->options, sizeof snapshot->options, header, body);
    break;
  case SONDE__MESSAGE_REGION: {
    region received = {header->address, header->size, body};
    if (!sonde_array_push(&snapshot->regions, received)) {
      exit_with_failure("out of memory allocating the snapshot's region table");
    }
    break;
  }
  case SONDE__MESSAGE_CALLS:
    snapshot->calls = body;
    snapshot->call_count = header->size / sizeof *snapshot->calls;
    break;
  case SONDE__MESSAGE_UNIT:
    copy_message_body(&snapshot->unit, sizeof snapshot->unit, header, body);
    compile_snapshot(self);
    break;
  default: reject_input();
  }
}

static void process_messages(worker *self, FILE *in) {
  backend_init(&self->backend);
  modules_init(&self->modules, self->backend.layout);
  arena_init(&self->arena);
  send_message(SONDE__MESSAGE_READY, SONDE__PROTOCOL_VERSION, "", 0);

  sonde__message_header header;
  while (fread(&header, sizeof header, 1, in) == 1) {
    if (header.size >= INT32_MAX) reject_input();
    char *body = arena_allocate(&self->arena, header.size + 1); // NUL-terminated, for symbol names
    if (fread(body, 1, header.size, in) != header.size) break;
    handle_message(self, &header, body);
  }
}

static int replay_snapshot(worker *self, const char *path) {
  FILE *in = fopen(path, "rb");
  if (!in) {
    fprintf(stderr, "sonde-compiler: cannot read %s: %s\n", path, strerror(errno));
    return EXIT_USAGE;
  }
  enable_replay_output();
  (void)signal(SIGSEGV, SIG_DFL); // --compiler.crash-at must bypass any sanitizer's handler
  process_messages(self, in);
  (void)fclose(in);
  if (!self->has_responded) reject_input();
  return self->has_compiled ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int argc, char **argv) {
  static worker self;
  bool prints_ir = argc == 3 && strcmp(argv[1], "--ir") == 0;
  self.ir = prints_ir ? stdout : nullptr;
  if (prints_ir || (argc == 2 && argv[1][0] != '-')) _Exit(replay_snapshot(&self, argv[argc - 1]));
  if (argc > 1 || isatty(STDIN_FILENO)) {
    fputs("Usage: sonde-compiler [--ir] SNAPSHOT\n\n"
          "Compiles a snapshot that --compiler.on-failure=diagnose has saved. With --ir, prints\n"
          "LLVM's IR after each phase.\n",
          stderr);
    return EXIT_USAGE;
  }

  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}); // disable core dumps
  install_crash_handlers();
  process_messages(&self, stdin);
  _Exit(EXIT_SUCCESS); // skip LLVM's static destructors
}
