// Streams from Express. GET /counts/RUN gives what the requests with ?run=RUN were sent.
const app = require('express')();
const sleep = require('timers/promises').setTimeout;

const counts = {};
app.get('/counts/:run', (request, response) => response.json(counts[request.params.run] ?? {}));
app.use((request, response, next) => {
  const count = response.count = counts[request.query.run] ??= { streams: 0, events: 0, open: 0 };
  count.streams++, count.open++;
  response.on('close', () => count.open--);
  response.type(request.query.type ?? 'text/event-stream');
  next();
});

// ?events= is a JSON list. A number in it is a pause in milliseconds, a text is sent, and null starts it again.
app.all('/script', async (request, response) => {
  const script = JSON.parse(request.query.events);
  for (let i = 0; i < script.length && !response.closed; i = script[i] === null ? 0 : i + 1) {
    if (typeof script[i] === 'number') await sleep(script[i]);
    else if (script[i] === 'break') return response.destroy();
    else if (script[i] !== null) response.write(script[i]), response.count.events++;
  }
  response.end();
});
app.all('/whole', (_, response) => response.type('json').send({ choices: [{ message: { content: 'all at once' } }] }));
app.listen(process.argv[2], '127.0.0.1');
