// A libFuzzer target for the parser of C type strings.
#include <sonde/ffi.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  char *text = strndup((const char *)bytes, size);
  sonde_c_type *type = nullptr;
  sonde_error error = {};
  if (text && sonde_c_type_parse(text, &type, &error) == SONDE_OK) {
    if (sonde_c_type_size(type) > SONDE_MAX_C_SIZE) abort();
  } else if (text && (type || !strstr(sonde_error_message(&error), " at character "))) {
    abort();
  }
  sonde_c_type_delete(type);
  sonde_error_clear(&error);
  free(text);
  return 0;
}
