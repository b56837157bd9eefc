// Microsoft's MessagePack hub protocol as a filter. Standard input holds
// {write: [message, ...], read: BASE64}; the output is {written: BASE64, read: [message, ...]}.
const { NullLogger } = require('@microsoft/signalr');
const { MessagePackHubProtocol } = require('@microsoft/signalr-protocol-msgpack');

const protocol = new MessagePackHubProtocol();
const input = JSON.parse(require('fs').readFileSync(0, 'utf8'));
console.log(JSON.stringify({
  written: Buffer.concat(input.write.map(message => Buffer.from(protocol.writeMessage(message)))).toString('base64'),
  read: protocol.parseMessages(new Uint8Array(Buffer.from(input.read, 'base64')).buffer, NullLogger.instance),
}));
