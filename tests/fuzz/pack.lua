-- The input is a format, the byte 1, and data. Repacking unpacked values must preserve the size.
return function(input)
  local format, data = input:match "^([^\1]*)\1?(.*)"
  pcall(string.format, format, 1, 2.5, data)
  local has_size, size = pcall(string.packsize, format)
  local values = table.pack(pcall(string.unpack, format, data))
  if not values[1] then return end
  local used = values[values.n] - 1
  assert(used <= #data and (not has_size or size == used))
  assert(#string.pack(format, table.unpack(values, 2, values.n - 1)) == used)
end
