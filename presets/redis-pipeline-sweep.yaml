# Doubles the pipeline at each step, on a fixed number of connections. The curve
# shows the depth beyond which latency grows and throughput no longer does.
#
# It only reads. Misses are cheaper than hits, so it does not start if none of its keys
# exists. Add --prefill to write them first, or name your own with --key-prefix and --keys.
#
#   knee run --preset redis-pipeline-sweep redis://localhost --prefill
description: How deep a Redis pipeline still pays? Doubles the depth step by step
protocol: redis

parameters:
  deepest: {default: 64, help: the last pipeline depth}
  step: {default: 10s, help: how long each depth is held}

connections: 50
size: 1KB
expect-keys: true
ramp: pipeline=1..${deepest}x2/${step}

demo:
  target: "{redis}"
  set: {deepest: 16, step: 3s}
  connections: 8
  keys: 1k
  prefill: true
