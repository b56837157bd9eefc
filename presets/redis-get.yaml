# Only reads, and does not start if none of its keys exists. Add --prefill to write
# knee:1 to knee:100000 first, or name your own keys with --key-prefix and --keys.
description: How many GETs a second does this Redis serve, and how fast?
protocol: redis

connections: 50
pipeline: 10
keys: 100k
size: 1KB
expect-keys: true

demo:
  target: "{redis}"
  connections: 8
  pipeline: 4
  keys: 10k
  prefill: true
