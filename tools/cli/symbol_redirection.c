// The symbol table entry of each function is rewritten for future bindings, and then the relocated
// slots, such as those of the global offset table, for existing bindings.
#include "symbol_redirection.h"
#include <dlfcn.h>
#include <link.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

typedef ElfW(Addr) elf_address;
typedef ElfW(Dyn) elf_dynamic_entry;
typedef ElfW(Phdr) elf_segment;
typedef ElfW(Rela) elf_relocation;
typedef ElfW(Sym) elf_symbol;

// A Bloom filter of the functions' addresses, which saves a search for each of thousands of
// symbols.
typedef struct address_filter {
  bool may_contain[1024];
} address_filter;

static size_t get_filter_index(elf_address address) {
  return address / 16 % sizeof(address_filter); // functions are usually aligned
}

typedef struct loaded_object {
  const struct dl_phdr_info *info;
  const elf_dynamic_entry *dynamic_section;
  const sonde__redirection *redirections;
  const address_filter *filter;
} loaded_object;

// Returns the value of the dynamic section's entry `tag`, or 0 if there is none.
static elf_address get_dynamic_value(const loaded_object *self, int64_t tag) {
  const elf_dynamic_entry *entry = self->dynamic_section;
  while (entry->d_tag != DT_NULL && entry->d_tag != tag) entry++;
  return entry->d_tag == tag ? entry->d_un.d_val : 0;
}

// The loader adds the load address to the entry only if the dynamic section is writable.
static void *get_dynamic_table(const loaded_object *self, int64_t tag) {
  elf_address address = get_dynamic_value(self, tag), base = self->info->dlpi_addr;
  return (void *)(address && address < base ? base + address : address);
}

// Returns the protection that the loader gave to the page that contains `address`.
static int get_protection(const loaded_object *self, elf_address address, elf_address page_mask) {
  int protection = PROT_READ;
  for (int i = 0; i < self->info->dlpi_phnum; i++) {
    const elf_segment *segment = &self->info->dlpi_phdr[i];
    elf_address start = self->info->dlpi_addr + segment->p_vaddr, end = start + segment->p_memsz;
    if (address < start || address >= end) continue;
    if (segment->p_type == PT_GNU_RELRO && address < (end & page_mask)) return PROT_READ;
    if (segment->p_type != PT_LOAD) continue;
    if (segment->p_flags & PF_W) protection |= PROT_WRITE;
    if (segment->p_flags & PF_X) protection |= PROT_EXEC;
  }
  return protection;
}

// If `base + *word` is the address of a redirected function, changes it to that of the wrapper.
static void redirect_word(const loaded_object *self, elf_address *word, elf_address base) {
  void *target = (void *)(base + __atomic_load_n(word, __ATOMIC_RELAXED));
  if (!self->filter->may_contain[get_filter_index((elf_address)target)]) return;
  const sonde__redirection *redirection = self->redirections;
  while (redirection->name && *redirection->original != target) redirection++;
  if (!redirection->name || !target) return;

  size_t page_size = (size_t)getpagesize();
  void *page = (void *)((elf_address)word & -page_size);
  int protection = get_protection(self, (elf_address)word, -page_size);
  bool is_read_only = !(protection & PROT_WRITE);
  // NOLINTNEXTLINE(*.MmapWriteExec): another thread may be executing code in the page
  if (is_read_only && mprotect(page, page_size, protection | PROT_WRITE) != 0) return;
  // Orders the store of `*original` before a call of the wrapper through `*word` on another thread.
  __atomic_store_n(word, (elf_address)redirection->wrapper - base, __ATOMIC_RELEASE);
  if (is_read_only) mprotect(page, page_size, protection);
}

// Returns the number of dynamic symbols. In a GNU hash table, the last symbol ends the chain of the
// bucket with the highest symbol index.
static uint32_t count_symbols(const loaded_object *self) {
  const uint32_t *header = get_dynamic_table(self, DT_HASH);
  if (header) return header[1];
  header = get_dynamic_table(self, DT_GNU_HASH);
  if (!header) return 0;
  uint32_t bucket_count = header[0], first_index = header[1], bloom_word_count = header[2];
  const uint32_t *buckets = (const uint32_t *)((const elf_address *)&header[4] + bloom_word_count);
  const uint32_t *chains = buckets + bucket_count;
  uint32_t index = 0;
  for (uint32_t i = 0; i < bucket_count; i++) index = MAX(index, buckets[i]);
  if (index < first_index) return first_index;
  while (!(chains[index - first_index] & 1)) index++;
  return index + 1;
}

static bool defines_redirected_function(const loaded_object *self) {
  for (const sonde__redirection *entry = self->redirections; entry->name; entry++) {
    struct dl_find_object found;
    if (_dl_find_object(*entry->original, &found) == 0 &&
        found.dlfo_link_map->l_ld == self->dynamic_section) {
      return true;
    }
  }
  return false;
}

static void redirect_definitions(const loaded_object *self) {
  if (!defines_redirected_function(self)) return;
  elf_symbol *symbols = get_dynamic_table(self, DT_SYMTAB);
  for (uint32_t i = 0, count = count_symbols(self); i < count; i++) {
    if (symbols[i].st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbols[i].st_info) == STT_FUNC)
      redirect_word(self, &symbols[i].st_value, self->info->dlpi_addr);
  }
}

static void redirect_slots(const loaded_object *self, int64_t table_tag, int64_t size_tag,
                           size_t first_index) {
  const elf_symbol *symbols = get_dynamic_table(self, DT_SYMTAB);
  const elf_relocation *relocations = get_dynamic_table(self, table_tag);
  size_t count = get_dynamic_value(self, size_tag) / sizeof *relocations;
  for (size_t i = first_index; i < count; i++) {
    elf_address slot = self->info->dlpi_addr + relocations[i].r_offset;
    size_t symbol_index = ELF64_R_SYM(relocations[i].r_info);
    int type = ELF64_ST_TYPE(symbols[symbol_index].st_info);
    if (symbol_index && (type == STT_FUNC || type == STT_NOTYPE) && slot % sizeof slot == 0)
      redirect_word(self, (elf_address *)slot, 0);
  }
}

static void redirect_references(const loaded_object *self) {
  redirect_slots(self, DT_JMPREL, DT_PLTRELSZ, 0);
  redirect_slots(self, DT_RELA, DT_RELASZ, get_dynamic_value(self, DT_RELACOUNT));
}

typedef struct object_visitor {
  void (*visit)(const loaded_object *object);
  const sonde__redirection *redirections;
  const address_filter *filter;
} object_visitor;

// Skips an object that another thread is still relocating, for which _dl_find_object fails.
static int visit_object(struct dl_phdr_info *info, size_t, void *data) {
  const object_visitor *visitor = data;
  for (int i = 0; i < info->dlpi_phnum; i++) {
    void *address = (void *)(info->dlpi_addr + info->dlpi_phdr[i].p_vaddr);
    struct dl_find_object found;
    if (info->dlpi_phdr[i].p_type == PT_DYNAMIC && _dl_find_object(address, &found) == 0)
      visitor->visit(&(loaded_object){info, address, visitor->redirections, visitor->filter});
  }
  return 0;
}

void sonde__redirect_symbols(const sonde__redirection *redirections) {
  address_filter filter = {};
  for (const sonde__redirection *entry = redirections; entry->name; entry++) {
    *entry->original = dlsym(RTLD_DEFAULT, entry->name);
    filter.may_contain[get_filter_index((elf_address)*entry->original)] = true;
  }
  dl_iterate_phdr(visit_object, &(object_visitor){redirect_definitions, redirections, &filter});
  dl_iterate_phdr(visit_object, &(object_visitor){redirect_references, redirections, &filter});
}
