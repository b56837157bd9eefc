# Shoppers who log in, look at products, and now and then order one. It is written
# for knee's built-in shop, as a start for a preset of your own:
#
#   knee demo shop
#   knee presets show shop > my-shop.yaml
#   knee try --preset my-shop.yaml https://shop.example.com
description: How many shoppers can it take? An example of journeys, to copy
protocol: http

# With a CSV file of accounts, each user keeps a row: add "data: shoppers.csv", and
# write {name} and {password} for its columns.
header:
  Accept-Encoding: gzip

login:
  - path: /shop/login
    capture:
      csrf: {form: _csrf}
  - path: /shop/login
    form: {user: "shopper{user}", password: "{string:12}", _csrf: "{csrf}"}
    expect-body: Welcome
  - path: /shop/api/token
    method: POST
    capture:
      token: {json: $.access_token}
login-again: {status: 401}

journeys:
  - name: browse
    weight: 2
    flow:
      - name: list
        path: /shop/api/products
        capture:
          ids: {json: "$.items[*].id", pick: all, secret: false}
        think: 200ms..600ms
      - name: view
        for-each: take(shuffle(ids), random(1, 3))
        as: id
        path: /shop/api/products/{id}
        think: 100ms..300ms

  - name: buy
    weight: 1
    flow:
      - name: list
        path: /shop/api/products
        capture:
          item: {json: "$.items[?@.stock > 0].id", pick: random, secret: false}
        think: 200ms..600ms
      - name: order
        path: /shop/api/orders
        bearer: "{token}"
        body: '{"item":{item}}'
        expect-status: 201
        expect-json: {$.state: placed}
        capture:
          order: {json: $.id, secret: false}
      - name: track
        chance: 30%
        path: /shop/api/orders/{order}
        bearer: "{token}"
        capture:
          state: {json: $.state, secret: false}
        until: state == "packed"
        every: 200ms

think: 500ms..1s
slo: p99<100ms,order:p99<200ms,buy:errors<0.1%

demo:
  target: "{shop-app}"
  phases:
    - {name: opening, duration: 5s, users: 50}
    - {name: rush, duration: 40s, users: 50..600}
