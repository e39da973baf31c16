-- Debug with Sonde in Neovim, with nvim-dap.
local dap = require("dap")

function dap.adapters.sonde(start, configuration)
  if configuration.request == "attach" then
    start({ type = "pipe", pipe = configuration.socket })
  else
    start({ type = "executable", command = "sonde", args = { "dap" } })
  end
end

local configurations = {
  { type = "sonde", request = "launch", name = "Sonde: this file", program = "${file}" },
  {
    type = "sonde", request = "attach", name = "Sonde: attach",
    socket = function() return vim.fn.input("Socket: ", "", "file") end,
  },
}
dap.configurations.lua = configurations
dap.configurations.tiny = configurations
vim.filetype.add({ extension = { tiny = "tiny" } })
