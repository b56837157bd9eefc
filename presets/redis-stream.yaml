# Producers add to the stream knee:stream:group0, and a consumer group reads and
# acknowledges it. The stream is trimmed to about 100,000 entries, and stays afterwards.
#
#   knee find redis://localhost --preset redis-stream
description: How long does an entry of a stream take from its producer to a consumer group?
protocol: redis

scenario: stream
connections: 8
rate: 2000
size: 256
duration: 30s
slo: p99<20ms,lost=0

demo:
  target: "{redis}"
  rate: 100
  stream-length: 1000
