# Dapr's own test of actor activation: 500 calls a second, each to a new id, so
# that each ACTIVATES an actor, which stays until its idle time-out. With a fixed
# --actor-id the calls queue for that one actor instead.
#
#   export DAPR_API_TOKEN=...   # if the sidecar wants one
#   knee run --preset dapr-actors --actor-type DemoActorTimer --actor-method noOp
description: How long does Dapr take to activate an actor?
protocol: http

parameters:
  sidecar:
    default: http://127.0.0.1:${DAPR_HTTP_PORT:-3500}
    help: the HTTP API of the caller's sidecar
  actor_type:
    default: DemoActorTimer
    help: the type of actor
  actor_method:
    default: noOp
    help: the method to call
  actor_id:
    default: "{uuid}"
    help: the actor's id; a placeholder makes a new one for each request
  sidecar_watch:
    default: each:daprd
    help: the sidecar's process or metrics, as --watch takes them

target: ${sidecar}
path: /v1.0/actors/${actor_type}/${actor_id}/method/${actor_method}
method: POST
body: "{}"
header:
  Content-Type: application/json
  dapr-api-token: ${DAPR_API_TOKEN:-}
fail-on-header: X-DaprErrorResponseHeader # an exception in a .NET actor arrives as a 200
watch: ${sidecar_watch}

rate: 500
connections: 8
duration: 1m
slo: p90<15ms,p99<35ms # the gate of Dapr's test

published:
  - {name: p90, value: 3, unit: ms, source: Dapr 1.0}
  - {name: p99, value: 6.2, unit: ms, source: Dapr 1.0}
  - {name: p90, value: 2.98, unit: ms, source: Dapr 1.17}
  - {name: p99, value: 6.89, unit: ms, source: Dapr 1.17}

demo:
  target: "{sidecar}"
  duration: 15s
