-- Derives one configuration variable from others.
local words = {}
for _, name in ipairs{"abort_backspace", "allow_ansi", "wrap"} do
  local value = mutt.get(name)
  if type(value) == "boolean" then value = value and "yes" or "no" end
  words[#words + 1] = value
end
print(pcall(mutt.get, "missing"))
mutt.set("real_name", table.concat(words, " "))
