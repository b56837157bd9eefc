# Redis as the backplane of a realtime service: each subscriber stands for an application
# server, and every message goes to all of them. It stores nothing.
#
#   knee find redis://localhost --preset redis-pubsub
description: How long does a published message take to reach every subscriber, and is any lost?
protocol: redis

scenario: broadcast
connections: 20
rate: 1000
size: 2KB
duration: 30s
slo: p99<20ms,lost=0

demo:
  target: "{redis}"
  rate: 100
