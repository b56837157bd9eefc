# Rooms of ten, in which one client in five speaks once a second. The server needs
#   socket.on("join", (room, ack) => { socket.join(room); ack() })
#   socket.on("group", (room, data) => io.to(room).emit("message", data))
# or name your own events with --join-event, --event and --arguments.
#
#   knee socketio+http://localhost:3000 --preset socketio-rooms
description: How long does a Socket.IO message take to reach everyone in its room, and is any lost?
protocol: socketio+http

scenario: group
group-size: 10
connections: 1000
users: 20%
interval: 1s
size: 2KB
duration: 1m
slo: p99<1s,lost=0

demo:
  target: "{socketio}"
  connections: 200
  duration: 30s
