// Microsoft's client against the hub at the given URL, over every transport and protocol.
const assert = require('assert');
const { HubConnectionBuilder, HttpTransportType, JsonHubProtocol, LogLevel } = require('@microsoft/signalr');
const { MessagePackHubProtocol } = require('@microsoft/signalr-protocol-msgpack');

const next = (connection, callback) => new Promise(resolve => connection.on(callback, (...args) => resolve(args)));

async function main() {
  const { WebSockets, ServerSentEvents, LongPolling } = HttpTransportType;
  const clients = [
    [{ transport: WebSockets }, JsonHubProtocol], [{ transport: WebSockets, skipNegotiation: true }, MessagePackHubProtocol],
    [{ transport: ServerSentEvents }, JsonHubProtocol],
    [{ transport: LongPolling }, JsonHubProtocol], [{ transport: LongPolling }, MessagePackHubProtocol],
  ].map(([options, Protocol]) =>
    new HubConnectionBuilder().withUrl(process.argv[2], options).withHubProtocol(new Protocol()).configureLogging(LogLevel.Error).build());

  for (const client of clients) {
    const greeting = next(client, 'OnConnected');
    await client.start();
    assert.deepStrictEqual([await client.invoke('GetConnectionId')], await greeting);
    await assert.rejects(client.invoke('Echo'), /no method echo\(\)/);
    await client.invoke('JoinGroup', 'g');
  }
  for (const client of clients) {
    const data = { 'payload.Timestamp': 1700000000123, 'payload.MessageBlob': 'é\n'.repeat(5000), 'information.GroupName': 'g' };
    const heard = clients.map(listener => next(listener, 'RecordLatency'));
    await client.send('SendToGroup', data);
    for (const args of await Promise.all(heard)) assert.deepStrictEqual(args, [data]);

    const measured = next(client, 'Measure');
    await client.invoke('Echo', 7, 'text');
    assert.deepStrictEqual(await measured, [7, 'text']);
  }
  await Promise.all(clients.map(client => client.stop()));
}

main().then(() => process.exit(0), error => { console.error(error); process.exit(1); });
