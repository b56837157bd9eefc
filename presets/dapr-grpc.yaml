# Dapr's own test of service invocation over gRPC: 1,000 calls of 1 KB a second,
# first to the application's OnInvoke and then to the sidecar's InvokeService.
# For an application with a gRPC service of its own, see dapr-grpc-proxy.
#
#   export DAPR_API_TOKEN=...   # if the sidecar wants one
#   knee run --preset dapr-grpc --app grpc://testapp:3000 --app-id testapp --app-method load
description: How much latency does a Dapr sidecar add to a gRPC invocation?
protocol: grpc

parameters:
  app:
    default: grpc://127.0.0.1:3000
    help: where the application itself listens
  sidecar:
    default: grpc://127.0.0.1:${DAPR_GRPC_PORT:-50001}
    help: the gRPC API of the caller's sidecar
  app_id:
    default: testapp
    help: the application's id in Dapr
  app_method:
    default: load
    help: the method that OnInvoke is given
  sidecar_watch:
    default: each:daprd
    help: the sidecar's process or metrics, as --watch takes them

targets:
  - label: direct
    url: ${app}
    method: dapr.proto.runtime.v1.AppCallback/OnInvoke
    body: '{"method": "${app_method}"}'
  - label: sidecar
    url: ${sidecar}
    method: dapr.proto.runtime.v1.Dapr/InvokeService
    body: '{"id": "${app_id}", "message": {"method": "${app_method}"}}'
    header:
      dapr-api-token: ${DAPR_API_TOKEN:-}
    watch: ${sidecar_watch}

sequential: true # both reach the same application
size: 1KB
rate: 1000
connections: 16
warmup: 10s
duration: 1m

published:
  - {name: added at p90, value: 1.97, unit: ms, source: Dapr 1.17}
  - {name: added at p99, value: 2.83, unit: ms, source: Dapr 1.17}
  - {name: sidecar CPU, value: 0.248, unit: vCPU, source: Dapr 1.17}
  - {name: sidecar memory, value: 50, unit: MB, source: Dapr 1.17}

demo:
  targets: ["{dapr-app-grpc}", "{sidecar-grpc}"]
  warmup: 1s
  duration: 10s
