# Each connection emits an event once a second and waits for its acknowledgement. The
# server needs socket.on("echo", (data, ack) => ack(data)), or name your own with --event.
#
#   knee find socketio+http://localhost:3000 --preset socketio-echo --by connections
description: How many Socket.IO clients does it serve while each sends an acknowledged event a second?
protocol: socketio+http

scenario: echo
connections: 1000
interval: 1s
size: 2KB
duration: 1m
slo: p99<1s

demo:
  target: "{socketio}"
  connections: 200
  duration: 30s
