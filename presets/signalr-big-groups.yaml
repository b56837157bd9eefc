# Ten groups, with two senders each.
# One row of Microsoft's performance guide to Azure SignalR Service: 2,048-byte
# messages, one a second from each sender, and 99% of them within a second.
#
#   knee signalr+https://APP/signalrbench --preset signalr-big-groups --units 2
description: SignalR to ten big groups, as in Microsoft's guide.
protocol: signalr+https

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

scenario: group
groups: 10
users: ${min(20, connections)}
connections: ${connections}
interval: 1s
size: ${size}
spawn-rate: ${max(500, connections / 20)}
warmup: ${ceil(min(connections / 500, 20)) + 3}s
duration: 5m
slo: p99<1s

published:
  - name: messages in, unit ${ceil(connections / 1000)}
    value: ${when(connections >= 1000 && size == 2048, 20, "")}
    unit: /s
    source: Microsoft's performance guide
  - name: messages out, unit ${ceil(connections / 1000)}
    value: ${when(connections >= 1000 && size == 2048, ceil(connections / 1000) * 2000, "")}
    unit: /s
    source: Microsoft's performance guide

demo:
  target: "{hub}"
  set: {units: 0.2}
  warmup: 1s
  duration: 30s
