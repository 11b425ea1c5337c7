-- Prints wrk's figures as JSON. With the argument `echo`, it sends what an echo makes into an HTTP response.
function init(args)
  if args[1] ~= "echo" then return end
  local message = "HTTP/1.1 200 OK\r\nContent-Length: 25\r\n\r\n" .. string.rep("x", 25)
  -- wrk checks that the first is a request, and does not send it.
  local upcoming = wrk.format()
  request = function()
    local current = upcoming
    upcoming = message
    return current
  end
end

function done(summary, latency)
  local errors = summary.errors
  io.write(string.format('{"p99Ms":%f,"perSecond":%f,"errors":%d}\n', latency:percentile(99) / 1000,
    summary.requests / summary.duration * 1e6,
    errors.connect + errors.read + errors.write + errors.status + errors.timeout))
end
