# The table of Microsoft's performance guide to Azure SignalR Service: for each scenario, a search
# for the most connections at which 99% of 2,048-byte messages arrive within a second, and the
# messages in and out at that load. --row picks one scenario, and --max-users caps the searches.
#
#   knee signalr+https://APP/signalrbench --preset signalr-capacity --max-users 2000
description: A table of SignalR's capacity by scenario, in and out, as in Microsoft's guide
protocol: signalr+https

parameters:
  row:
    default: echo
    choices: [echo, broadcast, small-groups, big-groups, connection]
    help: one scenario, in place of the table
  connections:
    default: 500
    help: where each search begins

vary:
  row: [echo, broadcast, small-groups, big-groups, connection]

tables:
  scenario: {echo: echo, broadcast: broadcast, small-groups: group, big-groups: group, connection: connection}
  senders: {broadcast: 2, small-groups: 20%, big-groups: 20}

find: true
by: connections
from: ${connections}
scenario: ${scenario[row]}
users: ${or(senders[row], "")}
group-size: ${when(row == "small-groups", 10, "")}
groups: ${when(row == "big-groups", 10, "")}
interval: 1s
size: 2048
spawn-rate: 500
slo: p99<1s

# For the unit that holds the connections found, up to the 20 from which some rows level off.
published:
  - name: ${row} in, unit ${ceil(connections / 1000)}
    value: '${when(connections < 1000 || connections > 20000, "", when(row == "broadcast", 2, when(row == "big-groups", 20, ceil(connections / 1000) * when(row == "small-groups", 200, 1000))))}'
    unit: /s
    source: Microsoft's performance guide
  - name: ${row} out, unit ${ceil(connections / 1000)}
    value: ${when(connections < 1000 || connections > 20000, "", ceil(connections / 1000) * when(row == "echo" || row == "connection", 1000, 2000))}
    unit: /s
    source: Microsoft's performance guide

demo:
  target: "{hub}"
  set: {connections: 100}
  max-users: 200
