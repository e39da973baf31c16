// A library whose static thread-local storage exceeds the loader's surplus, like ThreadSanitizer's.
[[gnu::tls_model("initial-exec")]] thread_local char thread_storage[100'000];

[[gnu::constructor]] static void write_thread_storage(void) {
  thread_storage[sizeof thread_storage - 1] = 1;
}
