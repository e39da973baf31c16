-- Each cqueues thread runs a dumped function in a state of its own, and has a socket to its creator.
local cqueues, thread = require "cqueues", require "cqueues.thread"

local function add_numbers(socket, count)
  local sum = 0
  for i = 1, tonumber(count) do sum = sum + i end
  assert(socket:write(socket:read "*l", " ", sum, "\n"))
  assert(socket:flush())
end

local replies, controller = {}, cqueues.new()
for index = 1, 4 do
  controller:wrap(function()
    local worker, socket = assert(thread.start(add_numbers, index * 100000))
    assert(socket:write("worker ", index, "\n"))
    assert(socket:flush())
    replies[index] = socket:read "*l"
    assert(worker:join())
  end)
end
assert(controller:loop())
print(table.concat(replies, "\n"))

print(thread.start(function() error("in thread", 0) end):join())
print "finished"
