data: shoppers.csv
header: {Accept-Encoding: gzip}

login:
  - path: /login
    capture: {csrf: {form: _csrf}}
  - path: /login
    form: {user: "{name}", password: "{password}", _csrf: "{csrf}"}
    expect-body: Hello {name}<
  - path: /api/token
    body: '{"user":"{name}","password":"{password}"}'
    capture: {token: {json: $.access_token}}
login-again: {status: 401}

journeys:
  - name: buy
    flow:
      - name: list
        path: /api/products
        capture: {item: {json: "$.items[*].id", pick: random}}
        think: 50ms..150ms
      - name: order
        path: /api/orders
        bearer: "{token}"
        body: '{"item":{item},"buyer":"{name}"}'
        expect-status: 201
        expect-json: {$.state: placed, $.buyer: "{name}"}
        capture: {order: {json: $.id, secret: false}}
      - name: track
        path: /api/orders/{order}
        bearer: "{token}"
        capture: {state: {json: $.state, secret: false}}
        until: state == "packed"
        every: 10ms
