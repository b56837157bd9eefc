// A server on npm's ws. Each path behaves in one way; GET /counts tells what it saw.
const http = require('http');
const { WebSocketServer } = require('ws');

const counts = { messages: 0, text: 0, deliveries: 0, pongs: 0, cleanCloses: 0 };
const server = http.createServer((_, response) => response.end(JSON.stringify(counts)));
const sockets = new WebSocketServer({ server, handleProtocols: offered => offered.has('chat.v2') && 'chat.v2' });

const relay = skipSender => (socket, data) => {
  for (const client of sockets.clients) {
    if (client !== socket || !skipSender) {
      counts.deliveries++;
      client.send(JSON.stringify({ from: 'someone', text: data.toString() }));
    }
  }
};

const behaviours = {
  '/echo': (socket, data, binary) => socket.send(data, { binary }),
  '/fragments': (socket, data, binary) => {
    socket.send(data.subarray(0, 5), { binary, fin: false });
    socket.send(data.subarray(5, 20), { binary, fin: false });
    socket.ping('there?');
    socket.send(data.subarray(20), { binary, fin: true });
  },
  '/everyone': relay(false),
  '/others': relay(true),
  '/flaky': (socket, data) => {
    const outcome = (socket.calls = (socket.calls ?? 0) + 1) % 10 ? 'result' : 'error';
    socket.send(JSON.stringify({ id: JSON.parse(data).id, [outcome]: 1 }));
  },
  '/extra': socket => {
    if (!socket.used) socket.send('result');
    socket.used = setTimeout(() => socket.send('result'), 50);
  },
  '/greeting': (socket, data, binary) => socket.send(data, { binary }),
  '/claim': (socket, data, _, request) => String(data) === request.headers['x-name'] ? socket.send(data) : socket.close(1008, 'not your name'),
  '/beat': (socket, data) => {
    if (String(data) === 'PONG 1') socket.send('PING 2');
    else if (String(data) === 'PONG 2') socket.send('PING ', { fin: false }), socket.send('3');
    else if (String(data) === 'PONG 3') counts.pongs++;
  },
  '/away': socket => socket.close(1001, 'deploying'),
  '/drop': socket => socket.terminate(),
  '/login': (socket, data, _, request) => {
    const message = JSON.parse(data);
    socket.send('{"kind":"news"}');
    if (message.token === 'open-sesame' && message.name === request.headers['x-name']) {
      socket.known = true;
      socket.send('{"kind":"welcome"}');
    } else if (socket.known) {
      socket.send('{"kind":"answer"}');
    } else {
      socket.close(1008, `no such token: ${message.token}`);
    }
  },
};

sockets.on('connection', (socket, request) => {
  socket.on('error', error => console.error(error));
  socket.on('pong', () => counts.pongs++);
  socket.on('close', code => { if (code === 1000) counts.cleanCloses++; });
  socket.on('message', (data, binary) => {
    counts.messages++;
    if (!binary) counts.text++;
    behaviours[request.url](socket, data, binary, request);
  });
  if (request.url === '/greeting') socket.send('welcome');
  if (request.url === '/beat') socket.send('PING 1');
  if (request.url === '/feed') {
    for (const item of ['a', 'bb', 'ccc']) socket.send(item);
    socket.ping();
  }
});

server.listen(Number(process.argv[2]), '127.0.0.1');
