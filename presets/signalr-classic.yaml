# The echo row of Microsoft's guide, which gives classic ASP.NET SignalR 2 the same capacities.
# Any signalr preset works on such a server. Name your hub with --hub.
#
#   knee signalr+https://APP/signalr --preset signalr-classic --units 2
description: Classic ASP.NET SignalR 2. Each connection sends an echo a second.
protocol: signalr+https

parameters:
  units:
    default: 1
    help: size of the service; a unit is 1,000 connections

hub: signalrbench
scenario: echo
connections: ${round(units * 1000)}
interval: 1s
size: 2048
spawn-rate: ${max(500, units * 50)}
warmup: ${ceil(min(units * 2, 20)) + 3}s
duration: 5m
slo: p99<1s

demo:
  target: "{classic-hub}"
  set: {units: 0.2}
  warmup: 1s
  duration: 30s
