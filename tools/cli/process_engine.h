// The launcher's side of sonde_get_process_engine.
#ifndef SONDE_CLI_PROCESS_ENGINE_H
#define SONDE_CLI_PROCESS_ENGINE_H

#include <sonde/engine.h>

// Makes `engine` the process engine, unless the process already has one.
void sonde__process_engine_publish(sonde_engine *engine);

// Deletes `engine`, unless sonde_get_process_engine has returned it. In that case its contexts may
// still exist and run, so only its `tools` are stopped, and it remains the process engine.
void sonde__process_engine_release(sonde_engine *engine, const sonde_tool *const *tools);

#endif
