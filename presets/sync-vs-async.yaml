# The .NET study of a handler that blocks against one that awaits. Both should
# wait equally long, 5 s in the study, and get the same users at the same time.
# The blocking one falls behind while its thread pool catches up with the users.
# Run each in a process of its own: in one they would share the starved pool.
#
#   knee http://sync:8080/ http://async:8080/ --preset sync-vs-async -u 150 \
#     --for a --watch http://sync:8080/metrics --for b --watch http://async:8080/metrics
#
# The preset sync-vs-async-table makes the study's table of 75, 150 and 200 users.
description: What does a blocking handler cost beside an asynchronous one, in latency and threads?
protocol: http

parameters:
  users:
    default: 150
    help: users of each endpoint; the study has 75, 150 and 200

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
  set: {users: 60}
  think: 100ms..200ms
  duration: 45s
