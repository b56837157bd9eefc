// OpenAI's client against the server at the given origin.
const assert = require('assert');
const OpenAI = require('openai');

new OpenAI({ baseURL: process.argv[2] + 'v1', apiKey: 'none', maxRetries: 0 }).chat.completions
  .stream({ model: 'any', messages: [{ role: 'user', content: 'hi' }], max_tokens: 3, stream_options: { include_usage: true } })
  .finalChatCompletion()
  .then(({ choices: [choice], usage }) => assert.deepStrictEqual([choice.message.content, choice.finish_reason, usage.completion_tokens], [' knee knee knee', 'length', 3]));
