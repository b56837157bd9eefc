# Streams chat completions from any OpenAI-compatible server, such as vLLM, llama.cpp or
# Ollama. A hosted API BILLS every request. Each prompt begins with an id of its own, so
# that the server cannot answer it from its prompt cache.
#
#   first-token  from when a request was due to the first chunk with content
#   token-gap    between two such chunks
#   per-token    in each reply, from its first token to its last, divided by its tokens less one
#   tokens       as the replies' usage gives them
#
#   knee find http://localhost:8000 --preset openai-chat --model llama3 --by users --from 1
description: How soon does a language model give its first token, and how many a second?
protocol: http

parameters:
  model:
    default: default
    help: the name of the model
  prompt:
    default: Tell me a long story about a lighthouse.
    help: what to ask, as text within a JSON string; {COLUMN} takes it from --data
  max_tokens:
    default: 128
    help: the longest reply

header:
  Authorization: Bearer ${OPENAI_API_KEY:-none}
body: >-
  {"model": "${model}", "messages": [{"role": "user", "content": "[{string:8}] ${prompt}"}],
  "max_tokens": ${round(max_tokens)}, "stream": true, "stream_options": {"include_usage": true}}
tokens: true

users: 8
timeout: 60s
duration: 1m
slo: first-token:p99<2s,per-token:p99<100ms

demo:
  target: "{chat}"
  set: {max_tokens: 50}
  duration: 30s
