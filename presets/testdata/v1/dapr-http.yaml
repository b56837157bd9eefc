# Dapr's own test of service invocation: 1,000 POSTs of 1 KB a second, first
# straight to the application and then through the sidecars. The result is the
# latency that they add, and the CPU and memory of the caller's sidecar.
#
#   export DAPR_API_TOKEN=...   # if the sidecar wants one
#   knee run --preset dapr-http --app http://testapp:3000 --app-id testapp --app-method test
description: How much latency does a Dapr sidecar add to an HTTP call?
protocol: http

parameters:
  app:
    default: http://127.0.0.1:3000
    help: where the application itself listens
  sidecar:
    default: http://127.0.0.1:${DAPR_HTTP_PORT:-3500}
    help: the HTTP API of the caller's sidecar
  app_id:
    default: testapp
    help: the application's id in Dapr
  app_method:
    default: test
    help: the path to call, without its first slash
  sidecar_watch:
    default: name:daprd
    help: the sidecar's process or metrics, as --watch takes them

targets:
  - label: direct
    url: ${app}/${app_method}
  - label: sidecar
    # No dapr-app-id header: with it, the sidecar would take this whole path for the method.
    url: ${sidecar}/v1.0/invoke/${app_id}/method/${app_method}
    header:
      dapr-api-token: ${DAPR_API_TOKEN:-}
    watch: ${sidecar_watch}

sequential: true # both reach the same application
method: POST
size: 1KB
rate: 1000
connections: 16
warmup: 10s
duration: 1m

published:
  - {name: added at p90, value: 1.40, unit: ms, source: "Dapr 1.0, sidecars held to 0.5 vCPU"}
  - {name: added at p99, value: 2.10, unit: ms, source: "Dapr 1.0, sidecars held to 0.5 vCPU"}
  - {name: sidecar CPU, value: 0.48, unit: vCPU, source: Dapr 1.0}
  - {name: sidecar memory, value: 23, unit: MB, source: Dapr 1.0}
  - {name: added at p90, value: 1.48, unit: ms, source: Dapr 1.17}
  - {name: added at p99, value: 2.90, unit: ms, source: Dapr 1.17}

demo:
  targets:
    - url: "{dapr-app}/${app_method}"
    - url: "{sidecar}/v1.0/invoke/${app_id}/method/${app_method}"
  warmup: 1s
  duration: 10s
