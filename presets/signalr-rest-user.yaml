# Serverless: sends to single users by REST, each on a new HTTP connection.
# One row of Microsoft's performance guide to Azure SignalR Service: 2,048-byte
# messages, one a second from each sender, and 99% of them within a second.
#
#   export AZURE_SIGNALR_CONNECTION_STRING=...
#   knee run --preset signalr-rest-user --units 2
description: Serverless SignalR to single users by REST, as in Microsoft's guide.
protocol: signalr+https
target: signalr+https://azure/restbenchhub

parameters:
  units:
    default: 1
    help: size of the service; a unit is 1,000 connections
  connections:
    default: ${round(units * 1000)}
    help: how many, in place of units
  size:
    default: 2048
    help: of a message; the guide has figures only for 2048

serverless: true
rest-reconnect: true
scenario: user
users: 20% # a share, so that the senders follow when connections are turned
connections: ${connections}
interval: 1s
size: ${size}
spawn-rate: ${max(500, connections / 20)}
warmup: ${ceil(min(connections / 500, 20)) + 3}s
duration: 5m
slo: p99<1s

published:
  - name: messages in, unit ${ceil(connections / 1000)}
    value: ${when(connections >= 1000 && size == 2048, ceil(connections / 1000) * 200, "")}
    unit: /s
    source: Microsoft's performance guide
  - name: messages out, unit ${ceil(connections / 1000)}
    value: ${when(connections >= 1000 && size == 2048, ceil(connections / 1000) * 200, "")}
    unit: /s
    source: Microsoft's performance guide

demo:
  target: "{hub}"
  access-key: knee-demo-key
  set: {units: 0.2}
  warmup: 1s
  duration: 30s
