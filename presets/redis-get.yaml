# Only reads. On an empty cache add --prefill, which writes the 1 KB values first.
description: How many GETs a second does this Redis serve, and how fast?
protocol: redis

connections: 50
pipeline: 10
keys: 100k
size: 1KB

demo:
  target: "{redis}"
  connections: 8
  pipeline: 4
  keys: 10k
  prefill: true
