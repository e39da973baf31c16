-- An hourly water balance written as a script: one long top-level loop, with some globals.
local scale = tonumber(arg[1]) or 1

CAPACITY = 50000.0
spilled, shortages = 0.0, 0

local demand = {}
for hour = 0, 23 do demand[hour] = 20.0 + 12 - math.abs(hour - 12) end
local histogram = { 0, 0, 0, 0, 0, 0, 0, 0, 0, 0 }

local seed = 2024
local weather = "dry"
local level, soil, energy = CAPACITY / 2, 0.0, 0.0
local dry_spell, longest_dry_spell = 0, 0

for hour = 1, math.ceil(29000000 * scale) do
  seed = (seed * 1664525 + 1013904223) % 4294967296
  local chance = seed / 4294967296

  local rain = 0.0
  if weather == "dry" then
    dry_spell = dry_spell + 1
    if chance < 0.02 then weather = "showers" end
  elseif weather == "showers" then
    if dry_spell > longest_dry_spell then longest_dry_spell = dry_spell end
    dry_spell = 0
    rain = chance * 200
    if chance < 0.1 then
      weather = "dry"
    elseif chance > 0.97 then
      weather = "storm"
    end
  else
    rain = 400 + chance * 600
    if chance < 0.3 then weather = "showers" end
  end

  local runoff = soil * 0.05
  soil = soil + rain - runoff
  level = level * 0.99999 + runoff

  local wanted = demand[hour % 24]
  if level < wanted then
    shortages = shortages + 1
  else
    level = level - wanted
    energy = energy + wanted * level / CAPACITY
  end
  if level > CAPACITY then
    spilled = spilled + level - CAPACITY
    level = CAPACITY
  end

  local band = math.floor(level / CAPACITY * 9) + 1
  histogram[band] = histogram[band] + 1
end

print(("level %.3f, energy %.3f, spilled %.3f"):format(level, energy, spilled))
print("shortages", shortages, "longest dry spell", longest_dry_spell)
print(table.concat(histogram, " "))
