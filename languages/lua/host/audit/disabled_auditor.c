// The auditor for 32-bit processes, whose loader would print an error for the 64-bit one. It
// includes no header, so that it builds without the 32-bit C library.
unsigned la_version(unsigned version);

// Returns 0, which unloads the auditor without a message.
unsigned la_version(unsigned) {
  return 0;
}
