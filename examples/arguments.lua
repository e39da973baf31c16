-- Prints the first four calls of any program, with their arguments, and then the total call count.
--
--   sonde run --script=examples/arguments.lua PROGRAM
local calls = 0

on("enter", "", function()
  calls = calls + 1
  if calls > 4 then return end
  local arguments = {}
  for name in function() return event_variable(#arguments + 1) end do
    arguments[#arguments + 1] = name .. " = " .. tostring(event_get(name))
  end
  print(("%s:%d: %s(%s)"):format(event_file(), event_line(), event_function(),
    table.concat(arguments, ", ")))
end)

on("close", "", function() print(calls .. " calls") end)
