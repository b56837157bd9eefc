# Connections against pipeline, as a heat map. A deeper pipeline trades latency for throughput,
# and too many connections cost both. The cells that miss the objective lie beyond a red edge.
#
# It only reads, and does not start if none of its keys exists. Add --prefill to write them first.
#
#   knee run --preset redis-grid redis://localhost --prefill --p99 5ms
description: Which connections and pipeline give a Redis its most throughput within an objective?
protocol: redis

parameters:
  p99: {default: 10ms, help: the most that p99 may be}

vary:
  connections: 10..640x2
  pipeline: 1..64x4

size: 1KB
expect-keys: true
slo: p99<${p99}
warmup: 2s
duration: 10s

demo:
  target: "{redis}"
  set: {p99: 5ms}
  vary:
    connections: 1..64x4
    pipeline: 1..64x4
  keys: 1k
  prefill: true
  warmup: 500ms
  duration: 1500ms
