# Holds streams of server-sent events open, as browsers do. The time-out is for silence, so
# it must be longer than the target's heartbeat.
#
#   knee find http://localhost:3000/events --preset http-events --by connections
description: How many event streams does it hold, and do their events keep coming?
protocol: http

stream: true
connections: 1000
timeout: 45s
duration: 1m
slo: first-event:p99<1s,gap:p99<5s

demo:
  target: "{events}"
  connections: 200
  duration: 30s
