-- Plays a seed-sowing board game against itself: deep recursion with alpha-beta pruning.
local scale = tonumber(arg[1]) or 1
local PITS, DEPTH = 5, 5
local RING = 2 * PITS

local function copy(board) return table.move(board, 1, RING, 1, {}) end

-- Sows the seeds of one pit round the ring; returns the new board and the seeds captured.
local function sow(board, pit)
  local after = copy(board)
  local seeds = after[pit]
  after[pit] = 0
  for _ = 1, seeds do
    pit = pit % RING + 1
    after[pit] = after[pit] + 1
  end
  local function capture(at)
    local held = after[at]
    if held ~= 2 and held ~= 3 then return 0 end
    after[at] = 0
    return held + capture((at - 2) % RING + 1)
  end
  return after, capture(pit)
end

local function holdings(board, side, pit)
  if pit == 0 then return 0 end
  return board[side * PITS + pit] + holdings(board, side, pit - 1)
end

local visited = 0

local function search(board, side, depth, alpha, beta)
  visited = visited + 1
  if depth == 0 then return holdings(board, side, PITS) - holdings(board, 1 - side, PITS) end
  local best, choice = -1000, nil
  for pit = side * PITS + 1, side * PITS + PITS do
    if board[pit] > 0 then
      local after, captured = sow(board, pit)
      local gain = captured * 4
      local score = gain - search(after, 1 - side, depth - 1, gain - beta, gain - alpha)
      if score > best then best, choice = score, pit end
      if best > alpha then alpha = best end
      if alpha >= beta then break end
    end
  end
  return choice and best or 0, choice
end

local totals, moves = { [0] = 0, 0 }, 0
for game = 1, math.ceil(780 * scale) do
  local board = {}
  for pit = 1, RING do board[pit] = 2 + (game * pit + game // pit) % 5 end
  for turn = 0, 29 do
    local side = turn % 2
    local _, pit = search(board, side, DEPTH, -1000, 1000)
    if not pit then break end
    local captured
    board, captured = sow(board, pit)
    totals[side] = totals[side] + captured
    moves = moves + 1
  end
end
print("moves", moves, "positions", visited)
print("captured", totals[0], totals[1])
