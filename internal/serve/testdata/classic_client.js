// Microsoft's client for classic SignalR 2 against the hub at the given URL, over every transport.
const assert = require('assert');
const { JSDOM } = require('jsdom');
const { readFileSync } = require('fs');

const { window } = new JSDOM('', { url: process.argv[2], runScripts: 'outside-only' });
window.EventSource = class extends require('eventsource') {
  constructor(url) { super(new URL(url, process.argv[2]).href); }
};
for (const script of ['jquery', 'signalr']) window.eval(readFileSync(require.resolve(script), 'utf8'));

async function main() {
  const hubs = [];
  for (const transport of ['webSockets', 'serverSentEvents', 'longPolling']) {
    const connection = window.$.hubConnection(process.argv[2], { useDefaultPath: false });
    const hub = connection.createHubProxy('signalrbench');
    hub.on('Measure', (_, text) => hub.heard(text));
    await connection.start({ transport, waitForPageLoad: false }).then(() => {});
    assert.strictEqual(await hub.invoke('GetConnectionId'), connection.id);
    await assert.rejects(async () => hub.invoke('Echo'), error => /no method echo\(\)/.test(error.message));
    await hub.invoke('JoinGroup', 'g');
    hubs.push(hub);
  }
  for (const hub of hubs) {
    const heard = hubs.map(listener => new Promise(resolve => listener.heard = resolve));
    await hub.invoke('GroupBroadcast', 'g', 7, 'é&\n');
    for (const text of await Promise.all(heard)) assert.strictEqual(text, 'é&\n');
  }
}

main().then(() => process.exit(0), error => { console.error(error); process.exit(1); });
