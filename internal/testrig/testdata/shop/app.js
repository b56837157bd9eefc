// A shop as Express applications are usually built: a session in a cookie, a CSRF token
// in the login form, compressed replies, and an API behind JWTs that expire.
// Arguments: the port, and the seconds that a token lasts.
const express = require('express');
const session = require('express-session');
const compression = require('compression');
const jwt = require('jsonwebtoken');
const {csrfSync} = require('csrf-sync');
const {WebSocketServer} = require('ws');

const [port, lifetime] = process.argv.slice(2).map(Number);
const key = require('crypto').randomBytes(32);
const products = Array.from({length: 40}, (_, i) => ({id: 100 + i, name: `Product ${i}`, price: 5 + i, stock: i % 4}));
const orders = [];
const seen = {logins: 0, setups: 0, expired: 0, mixedUp: 0, compressed: 0, requests: {}, headers: {}, buyers: {}};

const app = express();
app.get('/seen', (req, res) => res.json({...seen, orders: orders.length}));
app.use((req, res, next) => {
  res.on('finish', () => {
    const route = `${req.method} ${req.route ? req.route.path : req.path} ${res.statusCode}`;
    seen.requests[route] = (seen.requests[route] || 0) + 1;
    seen.headers[route] = Object.keys(req.headers).sort().join(' ');
    seen.compressed += res.getHeader('content-encoding') ? 1 : 0;
  });
  next();
});
app.use(compression({threshold: 0}));
app.use(express.json(), express.urlencoded());
const sessions = session({secret: key.toString('hex'), resave: false, saveUninitialized: false});
app.use(sessions);
const {csrfSynchronisedProtection: csrf} = csrfSync({getTokenFromRequest: req => req.body?._csrf});
const knows = body => body.password === `${body.user} & "more"`;

app.get('/login', csrf, (req, res) => res.send(`<!doctype html><form method=post>
  <input name=user><input type=password name=password><input type="hidden" name="_csrf" value="${req.csrfToken()}"></form>`));
app.post('/login', csrf, (req, res) => {
  if (!knows(req.body)) return res.status(403).send('<h1>Wrong password</h1>');
  req.session.regenerate(() => {
    req.session.user = req.body.user;
    res.redirect('/account');
  });
});
app.get('/account', (req, res) => req.session.user ? res.send(`<h1>Hello ${req.session.user}</h1>`) : res.redirect('/login'));
app.post('/api/token', (req, res) => {
  if (!knows(req.body)) return res.status(403).json({error: 'wrong password'});
  seen.logins++;
  res.json({access_token: jwt.sign({sub: req.body.user}, key, {expiresIn: lifetime})});
});
app.post('/api/campaigns', (req, res) => res.status(201).json({code: `campaign-${++seen.setups}`}));
app.get('/api/products', (req, res) => res.json({items: products}));
app.get('/api/products/:id', (req, res) => res.json(products[req.params.id - 100]));

function authorized(req, res, next) {
  jwt.verify((req.get('authorization') || '').replace('Bearer ', ''), key, (error, claims) => {
    if (error) {
      seen.expired++;
      return res.status(401).json({error: error.message});
    }
    // The token, the session and the row of data must all be one person's.
    if (claims.sub !== req.session.user || req.body?.buyer && req.body.buyer !== claims.sub) {
      seen.mixedUp++;
      return res.status(409).json({error: 'that is the token of another user'});
    }
    next();
  });
}
app.post('/api/orders', authorized, (req, res) => {
  if (!products.some(p => p.id === req.body.item)) return res.status(422).json({error: 'no such item'});
  seen.buyers[req.session.user] = (seen.buyers[req.session.user] || 0) + 1;
  res.status(201).json({id: orders.push({polls: 0}), state: 'placed', buyer: req.session.user});
});
app.get('/api/orders/:id', authorized, (req, res) => res.json({state: ++orders[req.params.id - 1].polls < 3 ? 'placed' : 'packed'}));
app.use((error, req, res, next) => res.status(error.status || 500).send(error.message));

// A WebSocket echo for users who have a session and a token.
const sockets = new WebSocketServer({noServer: true});
app.listen(port, '127.0.0.1').on('upgrade', (req, socket, head) => sessions(req, {}, () => {
  jwt.verify((req.headers.authorization || '').replace('Bearer ', ''), key, (error, claims) => {
    if (error || claims.sub !== req.session.user) return socket.end('HTTP/1.1 401 Unauthorized\r\nContent-Length: 0\r\n\r\n');
    sockets.handleUpgrade(req, socket, head, ws => ws.on('error', () => {}).on('message', data => {
      seen.mixedUp += JSON.parse(data).buyer === claims.sub ? 0 : 1;
      seen.buyers[claims.sub] = 0;
      ws.send(data.toString());
    }));
  });
}));
