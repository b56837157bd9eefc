# A fixed-window rate limiter: each request counts up a key and gives it a minute to live,
# in one transaction. It writes the keys limit:knee:1 and so on, which expire by themselves.
#
#   knee find redis://localhost --preset redis-transaction
description: How many MULTI and EXEC transactions a second does this Redis serve?
protocol: redis

connections: 50
transaction: true
command:
  - INCR limit:__key__
  - EXPIRE limit:__samekey__ 60

demo:
  target: "{redis}"
  connections: 8
