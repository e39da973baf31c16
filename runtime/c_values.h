// Conversion from guest values to C values. sonde_c_read is the inverse conversion.
#ifndef SONDE_RUNTIME_C_VALUES_H
#define SONDE_RUNTIME_C_VALUES_H

#include "ast/thread.h"
#include "runtime/c_type.h"

// A buffer that is large enough for a value of any C type.
typedef struct sonde__c_value {
  alignas(16) unsigned char bytes[SONDE_MAX_C_SIZE];
} sonde__c_value;

typedef struct sonde__c_writer {
  sonde_frame *frame;
  uint32_t argument; // the 1-based index for error messages; 0 for a callback's result

  // The list that receives temporary callbacks while the arguments of a call are converted. In any
  // other conversion `callbacks` is nullptr, and strings and functions are rejected because nothing
  // would keep them alive.
  sonde_callback **callbacks;
} sonde__c_writer;

static inline const sonde_marshaller *sonde__get_marshaller(const sonde_frame *frame) {
  return sonde__as_thread(frame->thread)->language->marshaller;
}

// Sign-extends the integer of `type` that is in the low bytes of `bits`.
static inline int64_t sonde__c_sign_extend(const sonde_c_type *type, uint64_t bits) {
  size_t unused_bits = 64 - 8 * type->layout->size;
  return (int64_t)(bits << unused_bits) >> unused_bits;
}

// Converts `value` to `type` and stores it in `out`. Returns null or an error.
sonde_value sonde__c_convert_value(const sonde__c_writer *self, const sonde_c_type *type,
                                   sonde_value value, void *out);

// Raises the formatted message as a guest error about argument number `self->argument`, or about a
// callback's result if that number is 0.
[[gnu::format(printf, 2, 3)]] sonde_value sonde__c_raise_error(const sonde__c_writer *self,
                                                               const char *format, ...);

void sonde__callbacks_add(sonde_callback **list, sonde_callback *callback);

#endif
