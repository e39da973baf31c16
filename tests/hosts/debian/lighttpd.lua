-- Responds to /N with the length of N's Collatz sequence.
local function count_steps(number)
  local step_count = 0
  while number > 1 do
    if number % 2 == 0 then number = number // 2 else number = 3 * number + 1 end
    step_count = step_count + 1
  end
  return step_count
end

local request = lighty.r
local number = tonumber(request.req_attr["uri.path"]:match("%d+"))
if not number then return 400 end
request.resp_header["Content-Type"] = "text/plain"
request.resp_body:set({("%d %d %s\n"):format(number, count_steps(number), request.req_attr["request.method"])})
return 200
