# Calls the standard health check, which needs no .proto file. An answer other
# than SERVING is a failure. For a method of your own, put it in the target:
#
#   knee grpc://localhost:50051 --preset grpc-health
#   knee grpc://localhost:50051/shop.Orders/Get --body '{"id": {int:1..1000}}'
description: How fast does a gRPC server answer a call that does no work?
protocol: grpc

parameters:
  service:
    default: ""
    help: the service to ask about; without it, the whole server

method: grpc.health.v1.Health/Check
body: '{"service": "${service}"}'
connections: 4
pipeline: 8 # streams on each connection

demo:
  target: "{grpc}"
  rate: 2000
