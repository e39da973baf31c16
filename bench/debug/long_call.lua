-- Runs the program in its first argument as one call, for a debugger to step over.
local program = assert(loadfile(table.remove(arg, 1)))
program()
return
