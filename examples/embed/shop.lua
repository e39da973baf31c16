local sum = 0
for i = 1, 1000 do
  sum = sum + price(i)
end
return sum
