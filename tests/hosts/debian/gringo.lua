-- An external function for the grounder.
function count_divisors(symbol)
  local number, count = symbol.number, 0
  for divisor = 1, number do
    if number % divisor == 0 then count = count + 1 end
  end
  return clingo.Number(count)
end
