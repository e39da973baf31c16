-- Connects luasocket to a server in this script, on the loopback interface, and prints the results.
local socket, http, mime = require "socket", require "socket.http", require "mime"

local server = assert(socket.bind("127.0.0.1", 0))
local address, port = server:getsockname()
server:settimeout(30)

local function open_connection()
  local client = assert(socket.connect(address, port))
  local peer = assert(server:accept())
  client:settimeout(30)
  peer:settimeout(30)
  return client, peer
end

local client, peer = open_connection()
local echo = coroutine.wrap(function()
  for line in function() return (peer:receive()) end do
    coroutine.yield(peer:send(line:upper() .. "\n"))
  end
  return "the client has gone"
end)
for _, line in ipairs {"hello", "", ("long"):rep(5000)} do
  assert(client:send(line .. "\r\n"))
  print(#socket.select({peer}, nil, 30), echo(), client:receive() == line:upper())
end
client:settimeout(0)
print(client:receive(1))
print(client:close(), echo(), pcall(client.send, server, "x"))

-- The response is sent before the request, so that one thread can run both client and server.
client, peer = open_connection()
peer:send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n2\r\nde\r\n0\r\n\r\n")
local connected = setmetatable({connect = function() return 1 end}, {
  __index = function(_, name) return function(_, ...) return client[name](client, ...) end end,
})
local body = {}
local _, status = http.request {
  url = ("http://%s:%d/path"):format(address, port),
  proxy = ("http://%s:%d"):format(address, port), -- overrides any proxy in the environment
  sink = require "ltn12".sink.table(body),
  create = function() return connected end,
}
print(status, table.concat(body), (peer:receive():gsub(port, "PORT")))

print(socket.protect(function() socket.try(nil, "as asked") end)())
print(mime.b64 "any carnal pleasure")
print "finished"
