// Tests a state's use of the host's lua_Alloc: accounting, limits and allocation failures.
#include <criterion/criterion.h>
#include <lauxlib.h>
#include <lualib.h>
#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

constexpr size_t KIB = 1024;
constexpr size_t MIB = 1024 * KIB;

typedef struct test_allocator {
  size_t used_size, peak_size;
  size_t limit;          // maximum `used_size`, or 0
  size_t request_count;  // number of allocations and reallocations
  size_t first_rejected; // the `request_count` from which all requests are rejected, or 0
  bool has_rejected;
  size_t type_counts[LUA_NUMTYPES]; // number of new blocks for each type code
} test_allocator;

// Precedes each block.
typedef struct block_header {
  uint32_t size;
  uint32_t offset; // of the block in its malloc allocation
} block_header;

static block_header *get_header(void *block) {
  return (block_header *)block - 1;
}

// Implements lua_Alloc. Every reallocation moves the block, and every third block is aligned to
// only 8 bytes, as in an allocator that prepends a size field.
static void *reallocate_block(void *data, void *block, size_t old_size, size_t size) {
  test_allocator *self = data;
  if (block && get_header(block)->size != old_size)
    cr_assert_fail("osize is %zu, expected %u", old_size, get_header(block)->size);
  if (!block && old_size < LUA_NUMTYPES) self->type_counts[old_size]++;
  size_t retained_size = self->used_size - (block ? old_size : 0);
  char *moved = nullptr;
  if (size > 0) {
    self->request_count++;
    if ((self->first_rejected && self->request_count >= self->first_rejected) ||
        (self->limit && retained_size + size > self->limit)) {
      self->has_rejected = true;
      return nullptr;
    }
    uint32_t offset = self->request_count % 3 == 0 ? 8 : 16;
    char *allocation = malloc(offset + size);
    if (!allocation) return nullptr;
    moved = allocation + offset;
    *get_header(moved) = (block_header){(uint32_t)size, offset};
    if (block) memcpy(moved, block, old_size < size ? old_size : size);
  }
  if (block) free((char *)block - get_header(block)->offset);
  self->used_size = retained_size + size;
  if (self->used_size > self->peak_size) self->peak_size = self->used_size;
  return moved;
}

static lua_State *open_state(test_allocator *allocator) {
  lua_State *L = lua_newstate(reallocate_block, allocator);
  cr_assert(L);
  luaL_openlibs(L);
  return L;
}

static void close_state(lua_State *L, const test_allocator *allocator) {
  lua_close(L);
  cr_assert(allocator->used_size == 0, "%zu bytes were not freed", allocator->used_size);
}

// Returns the status of loading and calling `text`. Leaves an error value on the stack.
static int run_chunk(lua_State *L, const char *text) {
  int status = luaL_loadbuffer(L, text, strlen(text), "=chunk");
  return status == LUA_OK ? lua_pcall(L, 0, 0, 0) : status;
}

static void assert_chunk_succeeds(lua_State *L, const char *text) {
  int status = run_chunk(L, text);
  cr_assert(status == LUA_OK, "%s: %s", text, lua_tostring(L, -1));
}

static void assert_memory_error(lua_State *L, int status) {
  cr_assert(status == LUA_ERRMEM, "status is %d: %s", status, lua_tostring(L, -1));
  cr_assert_str_eq(lua_tostring(L, -1), "not enough memory");
  lua_pop(L, 1);
}

static size_t get_counted_size(lua_State *L) {
  return (size_t)lua_gc(L, LUA_GCCOUNT) * KIB + (size_t)lua_gc(L, LUA_GCCOUNTB);
}

Test(host_allocator, sees_objects_and_their_release) {
  test_allocator allocator = {};
  lua_State *L = open_state(&allocator);
  cr_assert(allocator.used_size == get_counted_size(L));
  size_t initial_size = allocator.used_size;
  // The heap is large enough to have regions.
  assert_chunk_succeeds(L, "list = {} for i = 1, 150000 do list[i] = {i, tostring(i)} end\n"
                           "for i, item in ipairs(list) do assert(item[2] == tostring(i)) end");
  cr_assert(allocator.used_size > 12 * MIB);
  lua_pushnil(L);
  lua_setglobal(L, "list");
  // The second collection shrinks the intern table, and the third releases the empty regions.
  for (int i = 0; i < 3; i++) lua_gc(L, LUA_GCCOLLECT);
  cr_assert(allocator.used_size < 2 * initial_size, "%zu bytes", allocator.used_size);
  close_state(L, &allocator);
}

Test(host_allocator, new_state_is_small) {
  test_allocator allocator = {};
  lua_State *L = lua_newstate(reallocate_block, &allocator);
  cr_expect(allocator.peak_size < 5 * KIB, "%zu bytes", allocator.peak_size);
  luaL_openlibs(L);
  cr_expect(allocator.used_size < 36 * KIB, "%zu bytes", allocator.used_size);
  close_state(L, &allocator);
}

Test(host_allocator, receives_type_code_of_new_object) {
  test_allocator allocator = {};
  lua_State *L = open_state(&allocator);
  memset(allocator.type_counts, 0, sizeof allocator.type_counts);
  lua_pushliteral(L, "a new string");
  lua_newtable(L);
  lua_pushcclosure(L, lua_gettop, 1);
  lua_newuserdatauv(L, 10, 1);
  lua_newthread(L);
  for (int type = LUA_TSTRING; type <= LUA_TTHREAD; type++)
    cr_expect(allocator.type_counts[type] == 1, "%s", lua_typename(L, type));
  close_state(L, &allocator);
}

Test(host_allocator, userdata_is_aligned_to_16_bytes) {
  test_allocator allocator = {};
  lua_State *states[] = {open_state(&allocator), luaL_newstate()};
  for (size_t i = 0; i < 2; i++) {
    size_t misaligned_count = 0;
    for (size_t size = 0; size < 3000; size++) {
      misaligned_count += (uintptr_t)lua_newuserdatauv(states[i], size, 1) % 16 != 0;
      lua_pop(states[i], 1);
    }
    cr_assert(misaligned_count == 0);
    lua_close(states[i]);
  }
}

Test(host_allocator, garbage_does_not_exceed_limit) {
  static const char *const chunks[] = {
      "for i = 1, 20000 do local item = {i, 'item ' .. i, function() return i end} end",
      "for i = 1, 50 do local text = ('x'):rep(70000 + i) end",
      "for i = 1, 50 do local list = {} for j = 1, 4000 do list[j] = j end end",
      "for i = 1, 300 do load('return ' .. i)() end",
      "for i = 1, 300 do coroutine.wrap(function() coroutine.yield() end)() end",
      "assert(select('#', table.unpack({}, 1, 4000)) == 4000) local text = ('x'):rep(90000)",
  };
  test_allocator allocator = {.limit = 200 * KIB};
  lua_State *L = open_state(&allocator);
  assert_chunk_succeeds(L, "for i = 1, 5000 do setmetatable({}, {__gc = type}) end");
  for (int mode = 0; mode < 2; mode++) {
    for (size_t i = 0; i < sizeof chunks / sizeof *chunks; i++) assert_chunk_succeeds(L, chunks[i]);
    for (int i = 0; i < 20000; i++) {
      lua_pushfstring(L, "string %d", i);
      lua_pop(L, 1);
    }
    lua_gc(L, LUA_GCSTOP); // an emergency collection must run nevertheless
  }
  cr_assert(allocator.has_rejected);
  close_state(L, &allocator);
}

Test(host_allocator, live_data_beyond_limit_is_a_memory_error) {
  static const char *const chunks[] = {
      "local list while true do list = {list} end",
      "local list = {} for i = 1, 1e9 do list[i] = i end",
      "local list = {} for i = 1, 1e9 do list['key ' .. i] = true end",
      "local text = 'x' while true do text = text .. text end",
      "local text = ('x'):rep(1e9)",
      "local list, text = {}, ('x = 1 '):rep(100)\n"
      "for i = 1, 1e9 do\n"
      "  local loaded, message = load(text)\n"
      "  list[i] = loaded or error(message, 0)\n"
      "end",
      "local function recurse(depth, next)\n"
      "  if depth == 0 then return (next()) end\n"
      "  return 1 + recurse(depth - 1, next)\n"
      "end\n"
      "local list = {}\n"
      "for i = 1, 100 do\n"
      "  list[i] = coroutine.wrap(recurse) list[i](1000, coroutine.yield)\n"
      "end",
      "local function nest(depth)\n"
      "  if depth == 0 then coroutine.wrap(nest)(1000) end\n"
      "  return 1 + nest(depth - 1)\n"
      "end\n"
      "nest(0)",
  };
  test_allocator allocator = {.limit = MIB};
  lua_State *L = open_state(&allocator);
  for (size_t i = 0; i < sizeof chunks / sizeof *chunks; i++) {
    assert_memory_error(L, run_chunk(L, chunks[i]));
    assert_chunk_succeeds(L, "local text = ('x'):rep(700000)");
  }
  close_state(L, &allocator);
}

Test(host_allocator, large_heap_reaches_limit_and_recovers) {
  test_allocator allocator = {.limit = 24 * MIB};
  lua_State *L = open_state(&allocator);
  assert_memory_error(L, run_chunk(L, "local list while true do list = {list, 1, 2, 3, 4} end"));
  assert_chunk_succeeds(L, "local text = ('x'):rep(16e6)");
  close_state(L, &allocator);
}

Test(host_allocator, memory_error_is_raised_in_the_scope_of_the_request) {
  test_allocator allocator = {.limit = MIB};
  lua_State *L = open_state(&allocator);
  assert_chunk_succeeds(L, "local retained = ('x'):rep(800000)\n"
                           "local function check(result, message)\n"
                           "  assert(not result and message == 'not enough memory', message)\n"
                           "end\n"
                           "check(pcall(string.rep, 'y', 300000))\n"
                           "check(coroutine.resume(coroutine.create(string.rep), 'y', 300000))\n"
                           "check(coroutine.resume(coroutine.create(function()\n"
                           "  coroutine.yield(retained:sub(1, 300000))\n"
                           "end)))\n"
                           "check(load(('x = 1 '):rep(2000)))\n"
                           "assert(#retained == 800000)");
  assert_memory_error(L, run_chunk(L, "local text = ('x'):rep(600000) return text .. 'y'"));
  close_state(L, &allocator);
}

Test(host_allocator, catching_memory_errors_does_not_escape_limit) {
  test_allocator allocator = {.limit = 256 * KIB};
  lua_State *L = open_state(&allocator);
  assert_chunk_succeeds(L, "local list, text = nil, ('x'):rep(2000)\n"
                           "local function append(i) list = {list, text .. i} end\n"
                           "for i = 1, 1000 do pcall(append, i) end\n"
                           "local size = collectgarbage 'count' list = nil assert(size <= 512)");
  close_state(L, &allocator);
}

Test(host_allocator, checkstack_reports_rejection_without_an_error) {
  test_allocator allocator = {};
  lua_State *L = open_state(&allocator);
  allocator.first_rejected = 1;
  cr_assert(!lua_checkstack(L, 500));
  cr_assert(lua_gc(L, LUA_GCCOLLECT) == 0);
  allocator.first_rejected = 0;
  cr_assert(lua_checkstack(L, 2000));
  close_state(L, &allocator);
}

// A lua_Alloc that adds a limit to the allocator that it replaced.
typedef struct wrapper {
  lua_Alloc inner;
  void *inner_data;
  size_t used_size, limit;
} wrapper;

static void *reallocate_within_limit(void *data, void *block, size_t old_size, size_t size) {
  wrapper *self = data;
  size_t used_size = self->used_size - (block ? old_size : 0) + size;
  if (size > 0 && used_size > self->limit) return nullptr;
  void *result = self->inner(self->inner_data, block, old_size, size);
  if (result || size == 0) self->used_size = used_size;
  return result;
}

Test(host_allocator, setallocf_applies_to_new_and_existing_blocks) {
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  wrapper limiter = {.used_size = get_counted_size(L), .limit = 300 * KIB};
  limiter.inner = lua_getallocf(L, &limiter.inner_data);
  lua_setallocf(L, reallocate_within_limit, &limiter);
  assert_chunk_succeeds(L, "for i = 1, 20000 do local item = {i} end");
  assert_memory_error(L, run_chunk(L, "local list while true do list = {list} end"));
  lua_close(L);
  cr_assert(limiter.used_size == 0);
}

static int create_userdata(lua_State *L) {
  lua_newuserdatauv(L, 100, 1);
  lua_pushvalue(L, 1);
  lua_setmetatable(L, -2);
  return 1;
}

static int open_libraries(lua_State *L) {
  luaL_openlibs(L);
  lua_register(L, "create_userdata", create_userdata);
  return 0;
}

static const char workload[] =
    "local function check(is_ok, ...) if is_ok then return ... end error(..., 0) end\n"
    "local list, class = {}, {__gc = function(object) finalized = {object} end}\n"
    "class.__index = class\n"
    "function class:get_name() return self.name end\n"
    "for i = 1, 6 do\n"
    "  list[i] = setmetatable({name = 'item ' .. i, function() return i end}, class)\n"
    "  list[list[i]:get_name()] = create_userdata(class)\n"
    "end\n"
    "local producer = coroutine.create(function(...)\n"
    "  local guard <close> = setmetatable({}, {__close = function() end})\n"
    "  for word in ('one two'):gmatch '%a+' do coroutine.yield(word:upper(), ...) end\n"
    "end)\n"
    "assert(check(coroutine.resume(producer, 1, 2)) == 'ONE')\n"
    "assert(check(coroutine.resume(producer)) == 'TWO')\n"
    "check(coroutine.close(producer))\n"
    "local text = check(pcall(string.gsub, ('ab'):rep(2000), 'a', {a = 'xy'}))\n"
    "assert(#text == 6000 and select('#', text:byte(1, 600)) == 600)\n"
    "local _, message = pcall(function() return list.missing.field end)\n"
    "if not message:find 'missing' then error(message, 0) end\n"
    "local loaded, message = load('return ...')\n"
    "assert(check(loaded, loaded or message)(list[6][1]()) == 6)\n"
    "list = nil collectgarbage()";

// Runs the libraries' initialization and the workload. Returns the first error status.
static int run_workload(lua_State *L) {
  lua_pushcfunction(L, open_libraries);
  int status = lua_pcall(L, 0, 0, 0);
  return status == LUA_OK ? run_chunk(L, workload) : status;
}

Test(host_allocator, state_is_usable_after_each_allocation_fails) {
  size_t null_count = 0, error_count = 0;
  for (size_t index = 1;; index++) {
    test_allocator allocator = {.first_rejected = index};
    lua_State *L = lua_newstate(reallocate_block, &allocator);
    if (!L) {
      cr_assert(allocator.used_size == 0);
      null_count++;
      continue;
    }
    int status = run_workload(L);
    if (status != LUA_OK) assert_memory_error(L, status);
    error_count += status != LUA_OK;
    cr_assert(lua_gettop(L) == 0);
    // Half of the states are closed while the allocator still rejects every request.
    if (index % 2 == 0) {
      allocator.first_rejected = 0;
      cr_assert(run_workload(L) == LUA_OK, "request %zu: %s", index, lua_tostring(L, -1));
    }
    close_state(L, &allocator);
    if (!allocator.has_rejected) break;
  }
  cr_assert(null_count > 0 && error_count > 300, "%zu, %zu", null_count, error_count);
}

// Under a sanitizer, mallinfo2 reports nothing, and LeakSanitizer makes the equivalent check.
Test(host_allocator, closed_states_retain_no_memory) {
  size_t sizes[2];
  for (size_t round = 0; round < 2; round++) {
    for (int i = 0; i < 500; i++) {
      lua_State *L = luaL_newstate();
      luaL_openlibs(L);
      assert_chunk_succeeds(L, "coroutine.wrap(function() coroutine.yield() end)()");
      lua_close(L);
    }
    sizes[round] = mallinfo2().uordblks;
  }
  cr_assert(sizes[1] < sizes[0] + 500 * sizeof(void *), "%zu, then %zu", sizes[0], sizes[1]);
}
