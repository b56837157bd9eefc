# Opens connections and holds them, with only a ping now and then to prove that each
# is alive. Add --watch to see what they cost the server.
#
#   knee run --preset ws-hold ws://127.0.0.1:8080/ws --connections 10k
description: How many idle WebSocket connections does it hold, and how fast does it accept them?
protocol: ws

parameters:
  connections:
    default: 15000
    help: how many to open
  opening:
    default: 2900
    help: connections opened a second

scenario: hold
ping: 30s
connections: ${connections}
spawn-rate: ${opening}
duration: ${ceil(connections / opening) + 120}s

demo:
  target: "{ws}"
  set: {connections: 2000, opening: 200}
  duration: 30s
