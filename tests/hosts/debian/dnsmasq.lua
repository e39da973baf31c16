-- Logs each TFTP transfer to the file `events` beside this script.
local path = debug.getinfo(1, "S").source:match("^@(.*/)") .. "events"

function lease() end

function tftp(action, transfer)
  local name = transfer.file_name:match("[^/]*$")
  local kind = "other"
  if name:find("%.img$") then kind = "image" end
  local file <close> = assert(io.open(path, "a"))
  file:write(action, " ", name, " ", kind, " ", transfer.file_size, "\n")
end
