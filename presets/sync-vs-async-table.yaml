# The table of the .NET study of a handler that blocks against one that awaits: both under
# 75, 150 and 200 users, for 15 minutes each. sync-vs-async is one row, and says more.
#
#   knee http://sync:8080/ http://async:8080/ --preset sync-vs-async-table \
#     --for a --watch http://sync:8080/metrics --for b --watch http://async:8080/metrics
description: A table of a blocking handler beside an asynchronous one at 75, 150 and 200 users
protocol: http

parameters:
  users:
    default: 150
    help: one number of users, in place of the table

vary:
  users: [75, 150, 200]

targets:
  - label: blocking
  - label: async

users: ${users}
spawn-rate: 10
think: 500ms..1s
duration: 15m
timeout: 2m # a starved pool is slow, which is the result and not an error
per-minute: true

tables:
  blocking: {75: 750, 150: 1410}
  async: {75: 750, 150: 1500}
  blocking_threads: {75: over 100, 150: 155}
  async_threads: {150: 34}

published:
  - {name: "blocking, ${users} users", value: "${blocking[users]}", unit: /min, source: ".NET with Locust, 5 s waits"}
  - {name: "async, ${users} users", value: "${async[users]}", unit: /min, source: ".NET with Locust, 5 s waits"}
  - {name: "threads, blocking, ${users} users", value: "${blocking_threads[users]}", source: ".NET with Locust, 5 s waits"}
  - {name: "threads, async, ${users} users", value: "${async_threads[users]}", source: ".NET with Locust, 5 s waits"}

# Five times as fast: waits of 1 s, and a pool that adds two threads a second.
demo:
  targets:
    - {url: "{blocking}", watch: "{metrics}"}
    - {url: "{async}", watch: "{metrics}?without=blocking"} # one process serves both
  vary:
    users: [20, 40, 60]
  think: 100ms..200ms
  duration: 15s
