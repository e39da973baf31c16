#include "runtime/tier.h"

#define OPTION(field) SONDE_OPTION(sonde__tier_settings, field)
#define ACTIONS "silent|print|diagnose|exit"

const sonde_option sonde__tier_options[] = {
    {"compiler", OPTION(mode), .value = "on|off|eager", .preset = "on",
     .help = "compile hot code; eager waits for it, for tests"},
    {"compiler.log", OPTION(log), .help = "report what the compiler does, on stderr"},
    {"compiler.threshold", OPTION(threshold), .value = "N",
     .help = "the calls or iterations that make code hot"},
    {"compiler.inlining", OPTION(inlining_budget), .value = "N", .preset = "70",
     .help = "the nodes that inlined calls may add; 0 for none"},
    {"compiler.worker", OPTION(worker), .value = "PATH",
     .help = "sonde-compiler, if it is not beside this program"},
    {"compiler.memory-limit", OPTION(memory_limit), .value = "SIZE", .preset = "512M",
     .help = "for each compilation; 0 for none"},
    {"compiler.time-limit", OPTION(time_limit), .value = "TIME", .preset = "20s",
     .help = "for each compilation; 0 for none"},
    {"compiler.on-bailout", OPTION(on_bailout), .value = ACTIONS, .preset = "silent",
     .help = "when the compiler declines"},
    {"compiler.on-failure", OPTION(on_failure), .value = ACTIONS, .preset = "print",
     .help = "when the compiler has a fault"},
    {"compiler.max-problems", OPTION(max_problems), .value = "N", .preset = "2",
     .help = "reports before an action steps down; 0 for no end"},
    {"compiler.crash-at", OPTION(crash_at), .value = "GLOB[:PHASE]",
     .help = "force a failure, or with :bailout a bailout, for tests"},
    {"compiler.verify", OPTION(verify), .value = "off|report|fail", .implied = "report",
     .help = "check the IR after each phase"},
    {"compiler.perf-map", OPTION(writes_perf_map), .help = "name compiled code for Linux perf"},
    {"dump", OPTION(dump), .value = "DIR", .help = "write the graphs of each compilation"},
    {"dump.format", OPTION(formats), .value = "bgv|xml|cfg|text|dot", .preset = "bgv",
     .help = "several may be joined with commas"},
    {"dump.cfg", OPTION(cfg), .value = "ir|code|both", .preset = "both",
     .help = "what a .cfg file shows"},
    {"dump.filter", OPTION(filter), .value = "GLOB", .help = "dump only functions of that name"},
    {"dump.viewer", OPTION(viewer), .value = "HOST:PORT", .help = "send dumps to a running IGV"},
    {0},
};
