description: Saved from the dashboard
targets:
  - url: http://localhost:8080/
    label: old
  - url: http://localhost:8081/
    label: new
    header:
      - 'X-Beta: 1'
header:
  - 'Authorization: ${KNEE_AUTHORIZATION}'
slo: p99<20ms
connections: 40
rate: 250
mix:
  - name: read
    weight: 9
    path: /items/{int:1..100}
  - name: write
    weight: 1
    path: /items
    body: '{"id": "{uuid}"}'
