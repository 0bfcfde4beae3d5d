-- For wrk: posts a file, and prints "stored/s refused/s p50-in-ms p99-in-ms unanswered".
-- The arguments are the file and the milliseconds that a client pauses after a 503.
local pause, refused = 0, 0

function response(status)
  if status == 503 then refused = refused + 1 end
end

-- wrk does not say which connection asks, so each refusal delays the next one that does.
function delay()
  if refused == 0 then return 0 end
  refused = refused - 1
  return pause
end

function init(args)
  pause = tonumber(args[2])
  wrk.method = "POST"
  wrk.body = assert(io.open(args[1], "rb")):read("*a")
end

function done(summary, latency)
  local seconds, errors = summary.duration / 1e6, summary.errors
  print(string.format("%.0f %.0f %.1f %.1f %d", (summary.requests - errors.status) / seconds, errors.status / seconds,
    latency:percentile(50) / 1e3, latency:percentile(99) / 1e3,
    errors.connect + errors.read + errors.write + errors.timeout))
end
