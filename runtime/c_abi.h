// A workaround for libffi 3.4.4 on x86-64. When `ffi_call` passes the first eightbyte of a struct
// in the last integer register, it copies the whole struct there, which overwrites the first SSE
// register. Such a struct is passed as two scalars instead, which occupy the same registers.
#ifndef SONDE_RUNTIME_C_ABI_H
#define SONDE_RUNTIME_C_ABI_H

#include "runtime/c_type.h"

// Returns the 1-based index of the struct parameter of `function` that must be split into two
// scalars, or 0 if there is none.
uint32_t sonde__c_find_split_argument(const sonde__c_members *function);

// Replaces the argument that `function->split_argument` selects, if any, by two scalars in
// `layouts` and `addresses`. Both arrays have `count` elements and capacity for one more. Returns
// the number of elements added.
uint32_t sonde__c_split_struct_argument(const sonde__c_members *function, ffi_type **layouts,
                                        void **addresses, uint32_t count);

#endif
