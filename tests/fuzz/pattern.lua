-- The input is a pattern, a subject and a replacement, separated by byte 1. find, match and gsub
-- must agree on whether there is a match, and gmatch must not crash.
return function(input)
  local pattern, subject, replacement = input:match "^([^\1]*)\1?([^\1]*)\1?(.*)"
  pcall(string.gsub, subject, pattern, replacement)
  pcall(function() for _ in subject:gmatch(pattern) do end end)
  local is_valid, match = pcall(string.match, subject, pattern)
  if not is_valid then return end
  local first, last = subject:find(pattern)
  assert((first == nil) == (match == nil) and (not first or first <= last + 1 and last <= #subject))
  local same, count = subject:gsub(pattern, "%0", 1)
  assert(same == subject and count == (first and 1 or 0))
end
