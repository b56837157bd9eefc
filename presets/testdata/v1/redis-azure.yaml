# Microsoft's method for Azure Managed Redis: fill the cache to 75%, then read
# uniformly random keys for five minutes. It WRITES the keys knee:1 to knee:N.
#
#   export KNEE_REDIS_PASSWORD=...
#   knee rediss://NAME.REGION.redis.azure.net:10000 --preset redis-azure --capacity 3GB
description: The Azure Managed Redis benchmark. Fills the cache to 75%, then measures 1 KB GETs.
protocol: redis

parameters:
  capacity:
    default: ""
    help: size of the cache, such as 3GB; without it, the server's maxmemory
  tier:
    default: balanced
    choices: [memory, balanced, compute]
    help: whose published figure to show beside the result

fill: 75%
capacity: ${capacity}
size: 1024
key-pattern: uniform
connections: 300
pipeline: 10
duration: 300s

tables:
  gets:
    memory: {12GB: 230000, 24GB: 480000, 60GB: 810000, 120GB: 1500000}
    balanced: {0.5GB: 120000, 1GB: 120000, 3GB: 230000, 6GB: 230000, 12GB: 480000, 24GB: 810000, 60GB: 1500000, 120GB: 2000000}
    compute: {3GB: 480000, 6GB: 480000, 12GB: 810000, 24GB: 1600000, 60GB: 2000000, 120GB: 2900000}
  clients:
    memory: {12GB: 40, 24GB: 80, 60GB: 160, 120GB: 320}
    balanced: {0.5GB: 40, 1GB: 40, 3GB: 40, 6GB: 40, 12GB: 80, 24GB: 160, 60GB: 320, 120GB: 640}
    compute: {3GB: 80, 6GB: 80, 12GB: 160, 24GB: 320, 60GB: 640, 120GB: 1280}

published:
  - name: GET, ${tier} tier, ${capacity}
    value: ${gets[tier][capacity]}
    unit: /s
    source: Microsoft, November 2025
  - name: connections used for that
    value: ${clients[tier][capacity]}
    source: Microsoft, November 2025

demo:
  target: "{redis}"
  set: {capacity: 20MB}
  connections: 20
  duration: 30s
