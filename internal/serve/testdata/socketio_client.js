// Socket.IO's own client against the server at the given origin.
const assert = require('assert');
const { io } = require('socket.io-client');

async function main() {
  const [a, b] = [1, 2].map(() => io(process.argv[2] + '/chat', { transports: ['websocket'], forceNew: true, reconnection: false }));
  assert.deepStrictEqual(await a.emitWithAck('echo', { text: 'é' }), { text: 'é' });
  await b.emitWithAck('join', 'room');
  for (const event of [['broadcast'], ['group', 'room'], ['connection', b.id]]) {
    const heard = new Promise(resolve => b.once('message', resolve));
    a.emit(...event, event[0]);
    assert.strictEqual(await heard, event[0]);
  }
}

main().then(() => process.exit(0), error => { console.error(error); process.exit(1); });
