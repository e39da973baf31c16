// A tool with a mismatched ABI version.
#include <sonde/tool.h>

static const sonde_tool tool = {.id = "old", .abi = SONDE_TOOL_ABI - sizeof(void *)};
SONDE_EXPORT_TOOL(tool);
