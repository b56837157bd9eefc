# GET over kept-alive connections, each asking again as soon as it is answered.
# This is the load that wrk makes. Turn the connections up until latency bends,
# or set a rate to see the latency at that rate.
#
#   knee run --preset http-get http://127.0.0.1:8080/
description: How many GET requests a second does it answer over 50 connections, and how fast?
protocol: http

connections: 50
warmup: 1s

demo:
  target: "{queue}"
  connections: 10
