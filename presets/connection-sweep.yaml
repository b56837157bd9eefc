# Doubles the connections at each step, each of them busy all the time. Too few
# leave the server idle, and too many only queue. It suits any protocol.
#
#   knee run --preset connection-sweep http://localhost:8080/ --most 2k
description: How many connections give the most throughput? Doubles them step by step

parameters:
  fewest: {default: 1, help: connections at the first step}
  most: {default: 512, help: connections at the last step}
  step: {default: 10s, help: how long each step is held}

ramp: connections=${fewest}..${most}x2/${step}

demo:
  target: "{queue}"
  set: {most: 128, step: 3s}
