# Doubles the rate until the objective fails, narrows the gap to 3%, and confirms
# the result with a longer hold. The load is open loop: slow replies do not ease it.
#
#   knee run --preset http-knee https://example.com/search --p99 50ms
description: How many HTTP requests a second does it take before p99 passes a limit?
protocol: http

parameters:
  p99: {default: 100ms, help: the latency that 99% of requests must stay under}
  errors: {default: 1%, help: the share of requests that may fail}

find: true
slo: p99<${p99},errors<=${errors}
timeout: 5s

demo:
  target: "{queue}"
  set: {p99: 50ms}
