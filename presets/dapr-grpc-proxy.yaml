# The load of Dapr's gRPC test in proxy mode, which Dapr recommends: the same call
# to the application's own service, first directly and then on the sidecar's port
# with the application's id as metadata. Give the call as for any gRPC target.
#
#   knee run --preset dapr-grpc-proxy --app grpc://shop:50051 --app-id shop \
#     -X shop.Orders/Get --body '{"id": 7}' --proto orders.proto
description: How much latency does a Dapr sidecar add to your own gRPC method?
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
  sidecar_watch:
    default: each:daprd
    help: the sidecar's process or metrics, as --watch takes them

targets:
  - label: direct
    url: ${app}
  - label: sidecar
    url: ${sidecar}
    reflect-from: ${app} # the sidecar describes only its own services
    header:
      dapr-app-id: ${app_id}
      dapr-api-token: ${DAPR_API_TOKEN:-}
    watch: ${sidecar_watch}

sequential: true # both reach the same application
rate: 1000
connections: 16
warmup: 10s
duration: 1m

demo:
  targets:
    - url: "{dapr-app-grpc}"
    - url: "{sidecar-grpc}"
      reflect-from: "{dapr-app-grpc}"
  method: knee.Echo/Say
  size: 1KB
  warmup: 1s
  duration: 10s
