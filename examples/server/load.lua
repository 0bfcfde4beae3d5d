-- For wrk: posts the file that is its argument, and prints "stored/s refused/s p99-in-ms unanswered".
function init(args)
  wrk.method = "POST"
  wrk.body = assert(io.open(args[1], "rb")):read("*a")
end

function done(summary, latency)
  local seconds, errors = summary.duration / 1e6, summary.errors
  print(string.format("%.0f %.0f %.1f %d", (summary.requests - errors.status) / seconds, errors.status / seconds,
    latency:percentile(99) / 1e3, errors.connect + errors.read + errors.write + errors.timeout))
end
