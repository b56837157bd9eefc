# The first part of the LAppS study: 400 connections, each sending a 64-byte binary
# message as soon as the last has come back. Use wss:// to see what TLS costs.
#
#   knee run --preset ws-echo ws://127.0.0.1:8080/ws
description: How many 64-byte WebSocket echoes a second does it answer over 400 connections?
protocol: ws

scenario: echo
size: 64
frame: binary
connections: 400
warmup: 1s
duration: 30s

published:
  - name: LAppS on a 4-core desktop, without TLS
    value: 721236
    unit: /s
    source: the LAppS study

demo:
  target: "{ws}"
  connections: 100
