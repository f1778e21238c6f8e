-- wrk's script: makes the requests, checks every answer, and prints one line of JSON.
-- Arguments: kind of request, prefix of the card tokens (or a file), number of cards, commands per request, seed.

local random, format = math.random, string.format
local MCCS = { "5411", "5812", "5541", "5999" }
local MERCHANTS = 1000

local kind, prefix, cards, commands, head

-- Random, as callers' keys are: ascending keys would flatter every index.
local function uuid()
   return format("%08x-%04x-4%03x-a%03x-%06x%06x", random(0, 0x7fffffff), random(0, 0xffff),
      random(0, 0xfff), random(0, 0xfff), random(0, 0xffffff), random(0, 0xffffff))
end

local function purchase()
   return format('"card":"%s%d","amount":%d,"currency":"USD","merchant":{"id":"merchant_%d","mcc":"%s"}',
      prefix, random(0, cards - 1), random(100, 10000), random(MERCHANTS), MCCS[random(#MCCS)])
end

local function post(path, headers, body)
   return format("POST %s HTTP/1.1\r\n%s%sContent-Length: %d\r\n\r\n", path, head, headers, #body) .. body
end

local kinds = {}

kinds.authorize = {
   request = function()
      return post("/v1/holds", "Idempotency-Key: " .. uuid() .. "\r\n", "{" .. purchase() .. "}")
   end,
   expected = function(status)
      return status == 201
   end,
}

-- Whole requests from a file, each ended by a zero byte. Whoever made the file checks what they did.
local recorded

kinds.recorded = {
   prepare = function()
      recorded = assert(io.open(prefix, "rb")):read("*a"):gmatch("%Z+")
   end,
   request = function()
      return assert(recorded(), "the recorded requests have run out")
   end,
   expected = function(status)
      return status < 300
   end,
}

-- `place` says where in the batch the authorisation and the capture of its nth hold go.
local function batches(place)
   return {
      request = function()
         local list = {}
         for n = 1, commands / 2 do
            local hold, first, second = uuid(), place(n)
            list[first] = format('{"op":"authorize","key":"%s","id":"%s",%s}', uuid(), hold, purchase())
            list[second] = format('{"op":"capture","key":"%s","hold":"%s"}', uuid(), hold)
         end
         return post("/v1/batch", "", '{"commands":[' .. table.concat(list, ",") .. "]}")
      end,
      expected = function(status, body)
         return status == 200 and select(2, body:gsub('"status":%s*201', "")) == commands
      end,
   }
end

kinds.pairs = batches(function(n) return 2 * n - 1, 2 * n end)
kinds.captures_last = batches(function(n) return n, commands / 2 + n end)

function init(args)
   kind, prefix, cards, commands = kinds[args[1]], args[2], tonumber(args[3]), tonumber(args[4])
   math.randomseed(tonumber(args[5]))
   head = format("Host: %s:%s\r\nAuthorization: Bearer %s\r\nContent-Type: application/json\r\n",
      wrk.host, wrk.port, os.getenv("HOLDS_API_KEY"))
   unexpected = 0
   if kind.prepare then
      kind.prepare()
   end
end

function request()
   return kind.request()
end

function response(status, headers, body)
   -- A replay is cheaper than a decision, so it must not be counted as one.
   local replayed = headers["idempotent-replayed"] or headers["Idempotent-Replayed"]
   if replayed or not kind.expected(status, body) then
      unexpected = unexpected + 1
      if unexpected == 1 then
         local from = body:find('"status":%s*[45]') or 1 -- In a batch, the first command that failed.
         local note = replayed and " (replayed)" or ""
         io.stderr:write(format("%d%s %s\n", status, note, body:sub(from, from + 400)))
      end
   end
end

local threads = {}

function setup(thread)
   table.insert(threads, thread)
end

function done(summary, latency)
   local errors, wrong = summary.errors, 0
   for _, thread in ipairs(threads) do
      wrong = wrong + thread:get("unexpected")
   end
   print(format('{"requests":%d,"duration_us":%d,"median_us":%d,"p99_us":%d,"unexpected":%d,"broken":%d}',
      summary.requests, summary.duration, latency:percentile(50), latency:percentile(99), wrong,
      errors.connect + errors.read + errors.write + errors.timeout))
end
