// Selects and reports the action for a bailout or a compiler failure.
#ifndef SONDE_COMPILER_FAILURE_POLICY_H
#define SONDE_COMPILER_FAILURE_POLICY_H

#include "compiler/compilation.h"

sonde__compile_report sonde__describe_response(const sonde__compiler *compiler,
                                               const sonde__job *job,
                                               const sonde__compile_response *response);

// Returns the action for the error in `response`. Prints the error unless the action is silent and
// --compiler.log is off.
sonde_problem_action sonde__report_compile_error(sonde__compiler *compiler, const sonde__job *job,
                                                 const sonde__compile_response *response);

// Reports that the worker cannot be started; no diagnostic retry is possible. Exits the process if
// the action is SONDE_PROBLEM_EXIT.
void sonde__report_missing_worker(sonde__compiler *compiler, const char *cause);

[[noreturn]] void sonde__exit_after_compile_error(const sonde__compiler *compiler);

sonde__file_identity sonde__identify_stream(FILE *stream);

#endif
