# A moderate, randomly spaced rate for a long time, to show leaks and slow decay.
# Add --watch to see the server's memory beside the latency, and --detach to leave
# it running. It suits any protocol.
#
#   knee run --preset soak http://localhost:8080/ --rate 300 -d 8h --watch pid:1234
description: Does it stay healthy for hours? A steady rate, held to an objective

rate: 100
arrivals: poisson
warmup: 30s
duration: 1h
slo: p99<500ms,errors<0.1%

demo:
  target: "{queue}"
  rate: 1k
  warmup: 1s
  duration: 1m
