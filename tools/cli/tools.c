#include <sonde/coverage.h>
#include <sonde/dap.h>
#include <sonde/launcher.h>
#include <sonde/limits.h>
#include <sonde/profile.h>
#include <sonde/script.h>

const sonde_tool *const sonde_standard_tools[] = {&sonde_coverage,    &sonde_profile, &sonde_trace,
                                                  &sonde_allocations, &sonde_limits,  &sonde_script,
                                                  &sonde_dap,         nullptr};
