# Groups of ten. The senders level off from unit 50, where routing is the limit.
# One row of Microsoft's performance guide to Azure SignalR Service: 2,048-byte
# messages, one a second from each sender, and 99% of them within a second.
#
#   knee signalr+https://APP/signalrbench --preset signalr-small-groups --units 2
description: SignalR to groups of ten, as in Microsoft's guide.
protocol: signalr+https

parameters:
  units:
    default: 1
    help: size of the service; a unit is 1,000 connections

scenario: group
group-size: 10
users: ${min(20, max(1000 / units, 10))}% # a share, so that the senders follow when connections are turned
connections: ${round(units * 1000)}
interval: 1s
size: 2048
spawn-rate: ${max(500, units * 50)}
warmup: ${ceil(min(units * 2, 20)) + 3}s
duration: 5m
slo: p99<1s

published:
  - name: messages in, unit ${units}
    value: ${when(units >= 1, min(units * 200, max(10000, units * 100)), "")}
    unit: /s
    source: Microsoft's performance guide
  - name: messages out, unit ${units}
    value: ${when(units >= 1, 10 * min(units * 200, max(10000, units * 100)), "")}
    unit: /s
    source: Microsoft's performance guide

demo:
  target: "{hub}"
  set: {units: 0.2}
  warmup: 1s
  duration: 30s
