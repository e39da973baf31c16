#include "threads.h"
#include <stdlib.h>

static sonde__per_thread *load_first_entry(sonde__thread_list *list) {
  // The acquire load pairs with the CAS in sonde__per_thread_get_or_create.
  return atomic_load_explicit(&list->first, memory_order_acquire);
}

void *sonde__per_thread_get_or_create(sonde__thread_list *list, size_t size) {
  pthread_t thread = pthread_self();
  sonde__per_thread *entry = load_first_entry(list);
  while (entry && !pthread_equal(entry->thread, thread)) entry = entry->next;
  if (entry) return entry;
  entry = calloc(1, size);
  if (!entry) return nullptr;
  entry->thread = thread;
  entry->next = load_first_entry(list);
  do {
    entry->number = entry->next ? entry->next->number + 1 : 1;
    // Pairs with the acquire load in load_first_entry, and with this CAS on other threads.
  } while (!atomic_compare_exchange_weak_explicit(&list->first, &entry->next, entry,
                                                  memory_order_acq_rel, memory_order_acquire));
  return entry;
}

void sonde__thread_list_clear(sonde__thread_list *list) {
  for (sonde__per_thread *entry = atomic_exchange(&list->first, nullptr), *next; entry;
       entry = next) {
    next = entry->next;
    free(entry);
  }
}
