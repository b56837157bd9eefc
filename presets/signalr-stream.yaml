# Each connection invokes a streaming method, and again when its stream has ended. The
# default is Counter(count, delay) from Microsoft's tutorial: ten items, 100 ms apart.
#
#   knee signalr+http://localhost:5000/streamHub --preset signalr-stream --method Prices --arguments '["MSFT"]'
description: How soon does a SignalR streaming method give its first item, and how evenly the rest?
protocol: signalr+https

stream: true
method: Counter
arguments: "[10, 100]"
connections: 100
duration: 30s
slo: first-event:p99<500ms,gap:p99<500ms

demo:
  target: "{hub}"
