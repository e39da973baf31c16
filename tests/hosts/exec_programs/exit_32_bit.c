// A dynamically linked i386 program that needs no C library. It exits with status 32.
void exit_process(void);

void exit_process(void) {
  enum { EXIT_SYSTEM_CALL = 1 };
  __asm__ volatile("int $0x80" : : "a"(EXIT_SYSTEM_CALL), "b"(32));
}
