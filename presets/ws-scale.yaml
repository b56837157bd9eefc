# The second part of the LAppS study: very many connections, opened at a steady
# rate, and every one of them echoing meanwhile. One pair of addresses and one port
# give about 28,000 connections (64,000 with a wider ip_local_port_range), so give
# a range of ports, several hosts, or --source. Use wss:// for TLS.
#
#   knee run --preset ws-scale ws://10.0.0.1,10.0.0.2:5084-5307/echo --connections 1M
description: How many WebSocket connections does it hold while every one of them echoes?
protocol: ws

parameters:
  connections:
    default: 15000
    help: how many to open
  opening:
    default: 2900
    help: connections opened a second

scenario: echo
size: 64
frame: binary
connections: ${connections}
spawn-rate: ${opening}
# With a million messages under way at once, each waits a long time for its turn.
timeout: 60s
duration: ${ceil(connections / opening) + 60}s

published:
  - name: connections opened
    value: 2900
    unit: /s
    source: the LAppS study, from a 112-core client

demo:
  target: "{ws}"
  set: {connections: 2000, opening: 200}
  duration: 30s
