-- What the Redis sink does to rows that it cannot send whole. sink.h tells of jobs and the index.
-- KEYS[1] is the table's index, and ARGV starts with the action, the type of a row, and the table's open jobs.
local index, kind, jobs = KEYS[1], ARGV[2], cjson.decode(ARGV[3])

local function string_end(text, at)
  while true do
    at = text:find('["\\]', at + 1)
    if text:byte(at) == 34 then return at end
    at = at + 1
  end
end

-- Members stay text, names in their quotes, since cjson would round large numbers.
local function split(text)
  local fields, at = {}, 2
  while text:byte(at) == 34 do
    local from, depth = string_end(text, at) + 2, 0
    fields[#fields + 1] = text:sub(at, from - 2)
    at = from
    while true do
      at = text:find('[][{}",]', at)
      local c = text:sub(at, at)
      if c == '"' then at = string_end(text, at)
      elseif c == '[' or c == '{' then depth = depth + 1
      elseif depth == 0 then break
      elseif c ~= ',' then depth = depth - 1 end
      at = at + 1
    end
    fields[#fields + 1] = text:sub(from, at - 1)
    at = at + 1
  end
  return fields
end

-- A row is a list of names and values. A value of false is no field.
local function load(key)
  if redis.call('TYPE', key).ok ~= kind then return nil end
  if kind == 'hash' then return redis.call('HGETALL', key) end
  local intact, fields = pcall(split, redis.call('GET', key))
  return intact and fields or {}
end

local function find(row, name)
  for i = 1, #row, 2 do
    if row[i] == name then return i + 1 end
  end
end

local function get(row, name)
  return row[find(row, name) or 0] or false
end

local function set(row, name, value)
  local at = find(row, name) or #row + 2
  row[at - 1], row[at] = name, value
end

local function save(key, row)
  local words = {}
  for i = 1, #row, 2 do
    if row[i + 1] and kind == 'hash' then
      words[#words + 1] = row[i]
      words[#words + 1] = row[i + 1]
    elseif row[i + 1] then
      words[#words + 1] = row[i] .. ':' .. row[i + 1]
    end
  end
  redis.call('DEL', key)
  if kind ~= 'hash' then
    redis.call('SET', key, '{' .. table.concat(words, ',') .. '}')
  elseif #words > 0 then
    redis.call('HSET', key, unpack(words))
  end
end

local function holds(row, fields)
  for i = 1, #fields, 2 do
    if (get(row, fields[i]) or kind ~= 'hash' and 'null') ~= fields[i + 1] then return false end
  end
  return true
end

local function apply(job, row)
  for i = 1, #(job.set or {}), 2 do set(row, job.set[i], job.set[i + 1]) end
  if job.rename and find(row, job.rename) then
    local at = find(row, job.rename)
    if find(row, job.to) then set(row, job.to, row[at]); row[at] = false else row[at - 1] = job.to end
  end
  local plain = job.quote and get(row, job.quote)
  if plain and plain ~= 'null' and plain:byte(1) ~= 34 then set(row, job.quote, '"' .. plain .. '"') end
end

-- An entry of the index is the time at which the row was written, then that of the last job that changed it.
local function catch_up(key)
  if #jobs == 0 then return end
  local written, changed = (redis.call('HGET', index, key) or '0'):match('(%d+) ?(%d*)')
  local row, last
  for _, job in ipairs(jobs) do
    if job.time > tonumber(changed ~= '' and changed or written) and tonumber(written) < (job.before or job.time) then
      row = row or load(key)
      if not row then return redis.call('HDEL', index, key) end
      if holds(row, job.where) then
        if job.remove then
          redis.call('UNLINK', key)
          return redis.call('HDEL', index, key)
        end
        apply(job, row)
        last = job.time
      end
    end
  end
  if last then
    save(key, row)
    redis.call('HSET', index, key, written .. ' ' .. string.format('%d', last))
  end
end

-- One slice of the table. KEYS[2] is the position; then come the token, the cursor, and the glob or nothing.
if ARGV[1] == 'slice' then
  if redis.call('HGET', KEYS[2], 'sink:owner') ~= ARGV[4] then return false end
  local found = ARGV[6] ~= '' and redis.call('SCAN', ARGV[5], 'MATCH', ARGV[6], 'COUNT', 1000)
      or redis.call('HSCAN', index, ARGV[5], 'COUNT', 1000)
  for i = 1, #found[2], ARGV[6] ~= '' and 1 or 2 do catch_up(found[2][i]) end
  return found[1]
end

-- An update or an insert that leaves values out. The row moves from KEYS[2] to KEYS[3]. Then come the time, if there is
-- an index, and the names and values: a value has a byte before it, so that an empty one can be no field.
catch_up(KEYS[2])
local row = load(KEYS[2]) or ARGV[1] == 'insert' and {}
if not row then return 0 end
for i = 5, #ARGV, 2 do set(row, ARGV[i], ARGV[i + 1] ~= '' and ARGV[i + 1]:sub(2)) end
redis.call('DEL', KEYS[2])
save(KEYS[3], row)
if ARGV[4] ~= '' then
  redis.call('HDEL', index, KEYS[2])
  redis.call('HSET', index, KEYS[3], ARGV[4])
end
return 1
