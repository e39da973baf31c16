#include "compiler/unwind_info.h"
#include "compiler/fork_lock.h"
#include <dlfcn.h>
#include <elf.h>
#include <gnu/lib-names.h>
#include <pthread.h>
#include <sonde/helper_thread.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

// The symbol file that a debugger reads: an in-memory ELF object that describes one function.

enum { TEXT_SECTION = 1, EH_FRAME_SECTION, SYMBOL_SECTION, STRING_SECTION, SECTION_COUNT };

static const char section_names[] = "\0.text\0.eh_frame\0.symtab\0.strtab";

#ifdef __aarch64__
constexpr Elf64_Half ELF_MACHINE = EM_AARCH64;
#else
constexpr Elf64_Half ELF_MACHINE = EM_X86_64;
#endif

typedef struct symbol_file {
  Elf64_Ehdr header;
  Elf64_Shdr sections[SECTION_COUNT];
  Elf64_Sym symbols[2];
  char section_names[sizeof section_names]; // the string table continues with `function_name`
  char function_name[256];
} symbol_file;

// The first four fields are GDB's `jit_code_entry`.
struct sonde__unwind_info {
  sonde__unwind_info *next, *prev;
  const symbol_file *file_address;
  uint64_t file_size;

  void *mapped_eh_frame;
  symbol_file file;
  char eh_frame[]; // a copy of the unwind table; the last section of the symbol file
};

static void write_symbol_file(sonde__unwind_info *self, const char *base,
                              const sonde__code_layout *layout, const char *name) {
  symbol_file *file = &self->file;
  file->header = (Elf64_Ehdr){
      .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
      .e_type = ET_REL,
      .e_machine = ELF_MACHINE,
      .e_version = EV_CURRENT,
      .e_shoff = offsetof(symbol_file, sections),
      .e_ehsize = sizeof(Elf64_Ehdr),
      .e_shentsize = sizeof(Elf64_Shdr),
      .e_shnum = SECTION_COUNT,
      .e_shstrndx = STRING_SECTION};
  file->sections[TEXT_SECTION] = (Elf64_Shdr){.sh_type = SHT_NOBITS,
                                              .sh_flags = SHF_ALLOC | SHF_EXECINSTR,
                                              .sh_addr = (uintptr_t)base + layout->entry_offset,
                                              .sh_size = layout->entry_size};
  // Pointers in the unwind table are relative to the table's mapped address, which `sh_addr`
  // supplies.
  file->sections[EH_FRAME_SECTION] = (Elf64_Shdr){.sh_type = SHT_PROGBITS,
                                                  .sh_flags = SHF_ALLOC,
                                                  .sh_addr = (uintptr_t)self->mapped_eh_frame,
                                                  .sh_offset = sizeof *file,
                                                  .sh_size = layout->eh_frame_size};
  file->sections[SYMBOL_SECTION] = (Elf64_Shdr){.sh_type = SHT_SYMTAB,
                                                .sh_offset = offsetof(symbol_file, symbols),
                                                .sh_size = sizeof file->symbols,
                                                .sh_link = STRING_SECTION,
                                                // The index of the first global symbol.
                                                .sh_info = 1,
                                                .sh_entsize = sizeof(Elf64_Sym)};
  file->sections[STRING_SECTION] =
      (Elf64_Shdr){.sh_type = SHT_STRTAB,
                   .sh_offset = offsetof(symbol_file, section_names),
                   .sh_size = sizeof file->section_names + sizeof file->function_name};
  for (size_t i = TEXT_SECTION, offset = 1; i < SECTION_COUNT; i++) {
    file->sections[i].sh_name = (Elf64_Word)offset;
    offset += strlen(section_names + offset) + 1;
  }
  file->symbols[1] = (Elf64_Sym){.st_name = sizeof section_names,
                                 .st_info = ELF64_ST_INFO(STB_GLOBAL, STT_FUNC),
                                 .st_shndx = TEXT_SECTION,
                                 .st_size = layout->entry_size};
  memcpy(file->section_names, section_names, sizeof section_names);
  memcpy(file->function_name, name, strnlen(name, sizeof file->function_name - 1));
  memcpy(self->eh_frame, self->mapped_eh_frame, layout->eh_frame_size);
  self->file_address = file;
  self->file_size = sizeof *file + layout->eh_frame_size;
}

// GDB's JIT interface. The debugger looks up __jit_debug_descriptor and __jit_debug_register_code
// by name, and sets a breakpoint in the function. Both symbols are local, so they cannot collide
// with those of another JIT in the process.
// NOLINTBEGIN(*-reserved-identifier,cert-dcl*)

typedef enum jit_action : uint32_t { JIT_NO_ACTION, JIT_REGISTER, JIT_UNREGISTER } jit_action;

[[gnu::used]] static struct {
  uint32_t version;
  jit_action action;
  sonde__unwind_info *changed_entry, *first_entry;
} __jit_debug_descriptor = {.version = 1};

[[gnu::used, gnu::noinline]] static void __jit_debug_register_code(void) {
  __asm__ volatile("" ::: "memory");
}
// NOLINTEND(*-reserved-identifier,cert-dcl*)

static void notify_debugger(jit_action action, sonde__unwind_info *entry) {
  __jit_debug_descriptor.action = action;
  __jit_debug_descriptor.changed_entry = entry;
  __jit_debug_register_code();
}

// libgcc's functions for registering unwind tables. libgcc is loaded on first use, because linking
// it would slow every startup; glibc's `backtrace` loads the same library. If loading fails, as
// after a chroot, only debuggers can unwind compiled code.

static void (*register_frame)(void *eh_frame), (*deregister_frame)(void *eh_frame);

static int open_libgcc(void *) {
  void *library = dlopen(LIBGCC_S_SO, RTLD_LAZY);
  if (!library) return 0;
  register_frame = (void (*)(void *))dlsym(library, "__register_frame");
  deregister_frame = (void (*)(void *))dlsym(library, "__deregister_frame");
  return 0;
}

// `dlopen` opens files while guest code runs, so it uses a private descriptor table.
static void load_libgcc(void) {
  (void)sonde_descriptor_table_call(nullptr, open_libgcc, nullptr);
}

// Registration

static pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;

// Acquires `registry_lock` and blocks `fork`, so that a child inherits neither `registry_lock` nor
// libgcc's lock in a locked state.
static void lock_registry(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  sonde__block_fork();
  pthread_once(&once, load_libgcc);
  pthread_mutex_lock(&registry_lock);
}

static void unlock_registry(void) {
  pthread_mutex_unlock(&registry_lock);
  sonde__unblock_fork();
}

sonde__unwind_info *sonde__unwind_info_register(char *base, const sonde__code_layout *layout,
                                                const char *name) {
  sonde__unwind_info *self = calloc(1, sizeof *self + layout->eh_frame_size);
  if (!self) return nullptr;
  self->mapped_eh_frame = base + layout->eh_frame_offset;
  write_symbol_file(self, base, layout, name);

  lock_registry();
  if (register_frame) register_frame(self->mapped_eh_frame);
  // GDB requires a null link at each end of the list, but utlist links the head's `prev` to the
  // tail.
  self->next = __jit_debug_descriptor.first_entry;
  if (self->next) self->next->prev = self;
  __jit_debug_descriptor.first_entry = self;
  notify_debugger(JIT_REGISTER, self);
  unlock_registry();
  return self;
}

void sonde__unwind_info_unregister(sonde__unwind_info *self) {
  if (!self) return;
  lock_registry();
  if (deregister_frame) deregister_frame(self->mapped_eh_frame);
  *(self->prev ? &self->prev->next : &__jit_debug_descriptor.first_entry) = self->next;
  if (self->next) self->next->prev = self->prev;
  notify_debugger(JIT_UNREGISTER, self);
  unlock_registry();
  free(self);
}
