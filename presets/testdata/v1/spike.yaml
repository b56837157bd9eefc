# A steady rate, a sudden multiple of it, and the steady rate again. What matters
# is the last phase: how long latency takes to return to where it began.
# It suits any protocol.
#
#   knee run --preset spike http://localhost:8080/ --base 200 --factor 5
description: Does it recover from a sudden burst, and how soon?

parameters:
  base: {default: 100, help: requests per second before and after}
  factor: {default: 10, help: how many times that the spike is}
  hold: {default: 30s, help: how long the spike lasts}

phases:
  - name: before
    duration: ${hold}
    rate: ${base}
  - name: spike
    duration: ${hold}
    rate: ${base * factor}
  - name: recovery
    duration: ${hold * 2}
    rate: ${base}

demo:
  target: "{queue}"
  set: {base: 500, factor: 4.4, hold: 5s}
