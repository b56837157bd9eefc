// Real Socket.IO. Each namespace is one test's, and GET /counts/NAMESPACE gives what it took and sent.
const http = require('http');
const { Server } = require('socket.io');

const counts = {};
const web = http.createServer((request, response) => response.end(JSON.stringify(counts[request.url.slice('/counts'.length)] ?? {})));
const io = new Server(web, { pingInterval: 200, pingTimeout: 5000, destroyUpgradeTimeout: 10 });

io.of(/^\/t-/).use(({ handshake: { auth } }, next) => next(auth.token && auth.token !== 'right' ? new Error(`no entry for ${auth.token}`) : undefined))
  .on('connection', socket => {
    const all = socket.nsp, count = counts[all.name] ??= { messages: 0, deliveries: 0, pongs: 0, acks: 0 };
    const on = (event, handler) => socket.on(event, (...args) => { count.messages++; handler(...args); });
    const toRoom = (room, data) => { count.deliveries += all.adapter.rooms.get(room)?.size ?? 0; all.to(room).emit('message', data); };
    socket.conn.on('packet', packet => count.pongs += packet.type === 'pong');
    socket.join(['everyone', socket.handshake.auth.name ?? 'nameless']);
    socket.emit('welcome', 'hello', () => count.acks++);

    socket.on('join', room => socket.join(room));
    socket.on('join later', (room, ack) => setTimeout(() => { socket.join(room); ack(); }, 1200));
    on('echo', (data, ack) => { count.deliveries++; ack(data); });
    on('confirm', (to, data, ack) => { ack?.('ok'); if (!ack || count.messages % 2) toRoom(to, data); });
    on('slow', (data, ack) => setTimeout(ack, 200, { ok: count.messages % 2 === 0 }));
    on('ask', data => { socket.emit('answering', data); socket.emit('answer', { text: Buffer.from(data ?? ''), more: Buffer.alloc(9000) }); });
    on('kick', () => socket.disconnect());
    on('broadcast', data => toRoom('everyone', data));
    for (const event of ['group', 'connection', 'user']) on(event, toRoom);
  });
web.listen(process.argv[2], '127.0.0.1');
