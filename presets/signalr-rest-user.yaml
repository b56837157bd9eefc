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

serverless: true
rest-reconnect: true
scenario: user
users: 20% # a share, so that the senders follow when connections are turned
connections: ${round(units * 1000)}
interval: 1s
size: 2048
spawn-rate: ${max(500, units * 50)}
warmup: ${ceil(min(units * 2, 20)) + 3}s
duration: 5m
slo: p99<1s

published:
  - name: messages in, unit ${units}
    value: ${when(units >= 1, units * 200, "")}
    unit: /s
    source: Microsoft's performance guide
  - name: messages out, unit ${units}
    value: ${when(units >= 1, units * 200, "")}
    unit: /s
    source: Microsoft's performance guide

demo:
  target: "{hub}"
  access-key: knee-demo-key
  set: {units: 0.2}
  warmup: 1s
  duration: 30s
