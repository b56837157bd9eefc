// A grpc-js server with its standard reflection. It refuses any order but the test's.
const grpc = require("@grpc/grpc-js");
const { ReflectionService } = require("@grpc/reflection");
const definition = require("@grpc/proto-loader").loadSync("orders.proto", { includeDirs: [__dirname], longs: Number });

const server = new grpc.Server();
server.addService(grpc.loadPackageDefinition(definition).shop.v1.Orders.service, {
  Place({ request: order }, done) {
    const right = order.linesByName?.tea?.price.cents === 250 && order.placed.seconds === 86400 &&
      order.extra.type_url.endsWith("/shop.common.Money") && order.notes.fields.gift.boolValue && order.priority === 0;
    done(right ? null : { code: grpc.status.INVALID_ARGUMENT, details: JSON.stringify(order) }, {});
  },
});
new ReflectionService(definition).addToServer(server);
server.bindAsync("127.0.0.1:" + process.argv[2], grpc.ServerCredentials.createInsecure(), () => {});
