#include "core/individual_blocks.h"
#include <lua.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#ifndef __has_feature
#define __has_feature(feature) 0
#endif
#if __has_feature(address_sanitizer) || defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
constexpr bool HAS_ASAN = true;
#else
#define ASAN_POISON_MEMORY_REGION(block, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(block, size) ((void)0)
constexpr bool HAS_ASAN = false;
#endif

// The offset of the first block in a page. The page header occupies the preceding cache line.
constexpr size_t FIRST_BLOCK_OFFSET = 64;
constexpr size_t MARK_WORDS = SL_PAGE_SIZE / SL_GRANULE_SIZE / 64; // mark bitmap words per page
// The size of the first region, which is less than HUGE_PAGE_SIZE even with alignment padding.
constexpr size_t INITIAL_REGION_SIZE = 960UL * 1024;
constexpr size_t HUGE_PAGE_SIZE = 2UL * 1024 * 1024;
constexpr size_t MAX_REGION_SIZE = 32UL * 1024 * 1024;
// The heap size from which small blocks are paged, if the memory comes from malloc.
constexpr size_t MIN_PAGED_HEAP_SIZE = 64UL * 1024;
// The live size from which small blocks are paged, if the memory comes from the host's allocator,
// and the minimum size of a region in that case. One live block retains its whole region, so a
// region must be small relative to the host's limit, which is only known to exceed the live size.
constexpr size_t MIN_HOST_REGION_SIZE = 4UL * 1024 * 1024;
// At least 1/MAX_FRAGMENTATION_RATIO of the size of the pages in use counts toward the memory
// budget.
constexpr size_t MAX_FRAGMENTATION_RATIO = 4;

// A contiguous allocation that is divided into pages, which start at the first aligned address
// after this header.
typedef struct sl_region {
  struct sl_region *next;
  size_t size;            // bytes of the allocation
  size_t used_page_count; // number of pages owned by size classes
  bool is_discarded;      // free_empty_regions is about to free it
} sl_region;

typedef struct sl_page {
  struct sl_page *next;
  sl_region *region;
  size_t live_size; // bytes live at the last collection
} sl_page;

static const uint16_t coarse_class_sizes[SL_CLASS_COUNT - SL_FINE_CLASSES - 1] = {
    320, 384, 448, 512, 640, 768, 896, 1024, 1280, 1536, 1792, 2048, SL_MAX_SMALL_SIZE};

static size_t get_block_size(size_t index) {
  return index <= SL_FINE_CLASSES ? index * SL_GRANULE_SIZE
                                  : coarse_class_sizes[index - SL_FINE_CLASSES - 1];
}

static size_t get_class_index(size_t size) {
  if (size <= SL_FINE_CLASSES * SL_GRANULE_SIZE)
    return (size + SL_GRANULE_SIZE - 1) / SL_GRANULE_SIZE;
  size_t index = SL_FINE_CLASSES + 1;
  while (get_block_size(index) < size) index++;
  return index;
}

static size_t count_blocks_per_page(size_t size) {
  return (SL_PAGE_SIZE - FIRST_BLOCK_OFFSET) / size;
}

static uint64_t *get_page_marks(const sl_page *page) {
  uint64_t first_bit;
  return sl_get_mark_word(page, &first_bit);
}

static void clear_page_marks(const sl_page *page) {
  memset(get_page_marks(page), 0, MARK_WORDS * sizeof(uint64_t));
}

static bool add_external_size(sl_heap *self, size_t size, bool is_required) {
  bool is_added = sl_report_external_size(&self->host, size, is_required);
  if (self->host.needs_collection) sl_heap_request_emergency_collection(self);
  if (is_added) sl_heap_add_size(self, size);
  return is_added;
}

void sl_heap_add_external_size(sl_heap *self, size_t size) {
  (void)add_external_size(self, size, true);
}

bool sl_heap_reserve_external_size(sl_heap *self, size_t size) {
  if (!sonde_reserve_memory(self->thread, size)) return false;
  if (add_external_size(self, size, false)) return true;
  sonde_release_memory(self->thread, size);
  return false;
}

// Returns the minimum total size of the pages of the next region, or 0 if the heap should not have
// another region.
static size_t choose_region_size(const sl_heap *self) {
  size_t paged_size = self->page_count * SL_PAGE_SIZE, size;
  if (sl_has_host_allocator(&self->host)) {
    if (!self->allows_regions || self->host.has_reached_limit) return 0;
    size = MAX(paged_size / 4, MIN_HOST_REGION_SIZE);
  } else if (self->regions) {
    size = paged_size + paged_size / 16 + HUGE_PAGE_SIZE;
  } else {
    return self->size < MIN_PAGED_HEAP_SIZE ? 0 : INITIAL_REGION_SIZE;
  }
  return MIN(size / HUGE_PAGE_SIZE * HUGE_PAGE_SIZE, MAX_REGION_SIZE);
}

// Allocates a region and aligns its pages manually, because lua_Alloc has no alignment parameter.
// Returns false if the heap should not have another region, or on allocation failure.
static bool add_region(sl_heap *self) {
  size_t size = choose_region_size(self);
  if (size == 0) return false;
  // Huge pages speed up allocation and marking in a large heap, but only waste memory in a small
  // heap. The properties of a host's memory are left unchanged.
  bool is_huge = size > HUGE_PAGE_SIZE && !sl_has_host_allocator(&self->host);
  size_t alignment = is_huge ? HUGE_PAGE_SIZE : SL_CHUNK_SIZE;
  size_t allocation_size = sizeof(sl_region) + alignment + size;
  sl_region *region = sl_reallocate_host_block(&self->host, nullptr, 0, allocation_size);
  if (!region) return self->allows_regions = false;
  *region = (sl_region){.next = self->regions, .size = allocation_size};
  self->regions = region;

  char *memory = (char *)(region + 1);
  self->unused_start = memory + (alignment - (uintptr_t)memory % alignment);
  self->unused_end = self->unused_start + size;
  if (is_huge) madvise(self->unused_start, size, MADV_HUGEPAGE);
  return true;
}

static void free_region(sl_heap *self, sl_region *region) {
  ASAN_UNPOISON_MEMORY_REGION(region, region->size); // the host's allocator may reuse the memory
  sl_free_host_block(&self->host, region, region->size);
}

// Frees empty regions, as long as the regions that remain have `retained_size` bytes.
static void free_empty_regions(sl_heap *self, size_t retained_size) {
  size_t total_size = 0;
  for (const sl_region *region = self->regions; region; region = region->next) {
    total_size += region->size;
  }
  for (sl_region *region = self->regions; region; region = region->next) {
    region->is_discarded =
        region->used_page_count == 0 && total_size - region->size >= retained_size;
    if (region->is_discarded) total_size -= region->size;
  }
  for (sl_page **link = &self->empty_pages; *link;) {
    if ((*link)->region->is_discarded) {
      *link = (*link)->next;
    } else {
      link = &(*link)->next;
    }
  }
  if (self->regions && self->regions->is_discarded) self->unused_start = self->unused_end = nullptr;
  for (sl_region **link = &self->regions; *link;) {
    sl_region *region = *link;
    if (region->is_discarded) {
      *link = region->next;
      free_region(self, region);
    } else {
      link = &region->next;
    }
  }
}

static bool reserve_memory(sl_heap *self, size_t size) {
  if (!sonde_reserve_memory(self->thread, size)) return false;
  self->reserved += size;
  return true;
}

static void release_memory(sl_heap *self, size_t size) {
  sonde_release_memory(self->thread, size);
  self->reserved -= size;
}

static sl_page *acquire_page(sl_heap *self) {
  sl_page *page = self->empty_pages;
  if (!page && self->unused_start == self->unused_end && !add_region(self)) return nullptr;
  if (!reserve_memory(self, SL_PAGE_SIZE)) return nullptr;
  if (page) {
    self->empty_pages = page->next;
  } else {
    if ((uintptr_t)self->unused_start % SL_CHUNK_SIZE == 0)
      self->unused_start += SL_PAGE_SIZE; // skip the chunk's mark bitmap
    page = (sl_page *)self->unused_start;
    page->region = self->regions;
    self->unused_start += SL_PAGE_SIZE;
    clear_page_marks(page);
  }
  page->region->used_page_count++;
  self->page_count++;
  return page;
}

// Returns the offset of the first marked block at or after `offset`, or `limit` if there is none.
static size_t find_next_marked_offset(const sl_page *page, size_t offset, size_t limit) {
  const uint64_t *marks = get_page_marks(page);
  size_t word = offset / SL_GRANULE_SIZE / 64;
  uint64_t bits = marks[word] & (UINT64_MAX << (offset / SL_GRANULE_SIZE % 64));
  while (bits == 0) {
    if (++word == MARK_WORDS) return limit;
    bits = marks[word];
  }
  return (word * 64 + (size_t)__builtin_ctzll(bits)) * SL_GRANULE_SIZE;
}

// Sets the cursor of `bin` to the first free run of `page` at or after `offset`. Returns false if
// there is none.
static bool find_free_run(sl_size_class *bin, sl_page *page, size_t offset, size_t size) {
  size_t limit = FIRST_BLOCK_OFFSET + count_blocks_per_page(size) * size;
  while (offset < limit && sl_is_paged_block_marked((char *)page + offset)) offset += size;
  if (offset == limit) return false;
  bin->cursor = (char *)page + offset;
  bin->end = (char *)page + find_next_marked_offset(page, offset, limit);
  return true;
}

static bool advance_to_free_run(sl_heap *self, sl_size_class *bin, size_t size) {
  if (bin->end) {
    size_t offset = (uintptr_t)(bin->end - 1) % SL_PAGE_SIZE + 1;
    if (find_free_run(bin, (sl_page *)(bin->end - offset), offset, size)) return true;
  }
  while (bin->unsearched) {
    sl_page *page = bin->unsearched;
    if (!reserve_memory(self, SL_PAGE_SIZE - page->live_size)) return false;
    bin->unsearched = page->next;
    if (find_free_run(bin, page, FIRST_BLOCK_OFFSET, size)) return true;
  }
  sl_page *page = acquire_page(self);
  if (!page) return false;
  page->next = bin->pages;
  bin->pages = page;
  return find_free_run(bin, page, FIRST_BLOCK_OFFSET, size);
}

static void *bump_allocate_block(sl_size_class *bin, size_t size) {
  char *block = bin->cursor;
  bin->cursor = block + size;
  ASAN_UNPOISON_MEMORY_REGION(block, size);
  return block;
}

[[gnu::noinline]] static void *allocate_block_slow_path(sl_heap *self, size_t size, int type_code) {
  if (size > SL_MAX_SMALL_SIZE || (!self->regions && !add_region(self)))
    return sl_allocate_individual_block(self, size, type_code);
  size_t index = get_class_index(size);
  sl_size_class *bin = &self->classes[index];
  if (bin->cursor == bin->end) {
    if (!advance_to_free_run(self, bin, get_block_size(index)))
      return sl_allocate_individual_block(self, size, type_code);
    sl_heap_add_size(self, (size_t)(bin->end - bin->cursor));
  }
  return bump_allocate_block(bin, get_block_size(index));
}

SONDE_INLINE void *allocate_block(sl_heap *self, size_t size, int type_code) {
  if (SONDE_LIKELY(size <= SL_FINE_CLASSES * SL_GRANULE_SIZE)) {
    size_t index = get_class_index(size);
    sl_size_class *bin = &self->classes[index];
    if (SONDE_LIKELY(bin->cursor != bin->end))
      return bump_allocate_block(bin, index * SL_GRANULE_SIZE);
  }
  return allocate_block_slow_path(self, size, type_code);
}

void *sl_heap_allocate(sl_heap *self, size_t size) {
  return allocate_block(self, size, 0);
}

void *sl_heap_allocate_table(sl_heap *self, size_t size) {
  return allocate_block(self, size, LUA_TTABLE);
}

void *sl_heap_allocate_function(sl_heap *self, size_t size) {
  return allocate_block(self, size, LUA_TFUNCTION);
}

void *sl_heap_allocate_object(sl_heap *self, size_t size, int type_code) {
  return allocate_block(self, size, type_code);
}

void *sl_heap_resize(sl_heap *self, void *block, size_t old_size, size_t size) {
  if (old_size > SL_MAX_SMALL_SIZE && size > SL_MAX_SMALL_SIZE)
    return sl_resize_individual_block(self, block, size);
  void *moved = sl_heap_allocate(self, size);
  if (!moved || old_size == 0) return moved;
  memcpy(moved, block, old_size < size ? old_size : size);
  sl_heap_discard(self, block, old_size);
  return moved;
}

void sl_heap_discard(sl_heap *self, void *block, size_t size) {
  if (size > SL_MAX_SMALL_SIZE) sl_free_individual_block(self, block);
}

size_t sl_heap_get_used_size(const sl_heap *self) {
  size_t size = self->size;
  for (size_t i = 1; i < SL_CLASS_COUNT; i++) {
    size -= (size_t)(self->classes[i].end - self->classes[i].cursor);
  }
  return size;
}

// Until sl_heap_free_unmarked_blocks runs, the allocator uses only empty pages, so incomplete marks
// are harmless and a collection can be aborted on allocation failure.
void sl_heap_clear_marks(sl_heap *self) {
  for (size_t i = 1; i < SL_CLASS_COUNT; i++) {
    sl_size_class *bin = &self->classes[i];
    *bin = (sl_size_class){.pages = bin->pages};
    for (sl_page *page = bin->pages; page; page = page->next) clear_page_marks(page);
  }
  if (self->is_marking) sl_clear_individual_marks(self); // otherwise the last sweep cleared them
  self->is_marking = true;
}

static size_t count_marks(const sl_page *page) {
  const uint64_t *marks = get_page_marks(page);
  size_t count = 0;
  for (size_t i = 0; i < MARK_WORDS; i++) {
    if (marks[i]) count += (size_t)__builtin_popcountll(marks[i]);
  }
  return count;
}

// Poisons the unmarked blocks of `page`, so that AddressSanitizer reports any access to a collected
// object.
static void poison_unmarked_blocks(sl_page *page, size_t size) {
  for (size_t i = 0; HAS_ASAN && i < count_blocks_per_page(size); i++) {
    char *block = (char *)page + FIRST_BLOCK_OFFSET + i * size;
    if (!sl_is_paged_block_marked(block)) ASAN_POISON_MEMORY_REGION(block, size);
  }
}

// Partitions the pages of `bin` into empty, partly free and nearly full pages. Only partly free
// pages are searched for free runs. Returns the total size of the live blocks.
static size_t classify_pages(sl_heap *self, sl_size_class *bin, size_t size) {
  sl_page *full = nullptr, **full_end = &full;
  size_t live = 0;
  while (bin->pages) {
    sl_page *page = bin->pages;
    bin->pages = page->next;
    size_t count = count_marks(page);
    page->live_size = count * size;
    live += page->live_size;
    poison_unmarked_blocks(page, size);
    if (count == 0) {
      page->next = self->empty_pages;
      self->empty_pages = page;
      self->page_count--;
      page->region->used_page_count--;
    } else if (page->live_size < SL_PAGE_SIZE / 8 * 7) {
      page->next = bin->unsearched;
      bin->unsearched = page;
    } else {
      *full_end = page;
      full_end = &page->next;
    }
  }
  *full_end = bin->unsearched;
  bin->pages = full;
  return live;
}

void sl_heap_free_unmarked_blocks(sl_heap *self, size_t external_size) {
  self->size = 0;
  for (size_t i = 1; i < SL_CLASS_COUNT; i++) {
    self->size += classify_pages(self, &self->classes[i], get_block_size(i));
  }
  // Objects never move, so a few live objects can keep many pages allocated. Count that
  // fragmentation toward the memory budget.
  size_t required_size =
      MAX(self->size, self->page_count * (SL_PAGE_SIZE / MAX_FRAGMENTATION_RATIO));
  release_memory(self, self->reserved - required_size);

  size_t paged_size = self->size;
  self->host.external_size = external_size;
  sl_sweep_individual_blocks(self);
  self->allows_regions = self->size >= MIN_HOST_REGION_SIZE;
  self->size += external_size;
  self->is_marking = false;
  // Retain enough regions for the growth until the next collection, unless memory is limited.
  if (sl_has_host_allocator(&self->host)) {
    bool retains_regions = self->allows_regions && !self->host.has_reached_limit;
    free_empty_regions(self, retains_regions ? paged_size + self->size : 0);
  }
}

void sl_heap_destroy(sl_heap *self) {
  sl_destroy_individual_blocks(self);
  for (sl_region *region = self->regions, *next; region; region = next) {
    next = region->next;
    free_region(self, region);
  }
  sl_host_memory_destroy(&self->host);
}
