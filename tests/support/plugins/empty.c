// A shared library that does not export a tool.
extern const int unused_symbol;
const int unused_symbol = 0;
