# A few gentle requests, to see that the target answers before loading it.
# It suits any protocol, and its exit status suits a deployment script.
#
#   knee run --preset smoke https://example.com/health
description: Does it answer at all? Five seconds of light load, with no error allowed

connections: 2
rate: 10
duration: 5s
timeout: 5s
slo: p99<1s,errors<=0%

demo:
  target: "{http}"
