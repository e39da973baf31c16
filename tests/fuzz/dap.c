// A libFuzzer target for the DAP message reader. The parsed requests and the error must not depend
// on how the input stream is split into chunks.
#include "tools/dap/message_reader.h"
#include <assert.h>
#include <stdint.h>

// Feeds `bytes` to a reader in chunks of `chunk_size`, and appends the requests to `out`. Returns
// the reader's error message, or nullptr.
static const char *read_requests(const char *bytes, size_t size, size_t chunk_size, json_t *out) {
  sonde__message_reader reader = {};
  for (const char *end = bytes + size; bytes < end && !reader.error;) {
    const char *chunk_end = (size_t)(end - bytes) < chunk_size ? end : bytes + chunk_size;
    for (json_t *request; (request = sonde__message_reader_read(&reader, &bytes, chunk_end));) {
      assert(json_is_string(json_object_get(request, "command")));
      assert(json_is_object(json_object_get(request, "arguments")));
      json_array_append_new(out, request);
    }
    assert(bytes == chunk_end || reader.error);
  }
  const char *error_message = reader.error;
  sonde__message_reader_clear(&reader);
  return error_message;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  json_t *unsplit = json_array(), *chunked = json_array();
  const char *error_message = read_requests((const char *)bytes, size, size, unsplit);
  const char *chunked_error = read_requests((const char *)bytes, size, 1 + size % 7, chunked);
  assert(error_message == chunked_error && json_equal(unsplit, chunked));
  json_decref(unsplit);
  json_decref(chunked);
  return 0;
}
