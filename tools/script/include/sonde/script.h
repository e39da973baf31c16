// The tool that runs tools written in a guest language. List it and the scripts' language in an
// engine's config, and pass each script with --script. docs/scripts.md describes the script API.
#ifndef SONDE_SCRIPT_H
#define SONDE_SCRIPT_H

#include <sonde/tool.h>

extern const sonde_tool sonde_script;

#endif
