-- Input for busted: passing, failing, erroring and pending tests, which it reports differently.
local List = require "pl.List"

describe("a list", function()
  local list
  before_each(function() list = List {3, 1, 2} end)

  it("sorts", function() assert.are.same({1, 2, 3}, list:sorted()) end)

  it("calls a spy for each item", function()
    local visit = spy.new(function() end)
    list:foreach(function(item) visit(item) end)
    assert.spy(visit).was.called(3)
    assert.spy(visit).was.called_with(2)
  end)

  it("works in a coroutine", function()
    local next_item = coroutine.wrap(function() list:foreach(coroutine.yield) end)
    assert.are.equal(4, next_item() + next_item())
  end)

  it("rejects a string index", function() assert.has_error(function() list:insert("x", 1) end) end)
  it("fails, as it is meant to", function() assert.are.equal("{1}", tostring(list)) end)
  it("raises, as it is meant to", function() return list.absent.field end)
  pending("is reversed")
end)

insulate("an insulated block", function()
  it("has globals of its own", function()
    _G.leaked = true
    assert.is_true(leaked)
  end)
end)

it("sees none of them afterwards", function() assert.is_nil(leaked) end)
