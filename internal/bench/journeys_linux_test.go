package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/knee/knee/internal/testrig"
)

const shopSite = `
	access_log off; default_type application/json;
	location = /status { stub_status; }
	location = /login { add_header Set-Cookie "session=$request_id$request_id"; return 200 '{"token":"$request_id$request_id$request_id$request_id$request_id"}'; }
	location = /products { return 200 '{"items":[{"id":11,"name":"tea","price":3},{"id":12,"name":"cake","price":4},{"id":13,"name":"jam","price":5}]}'; }
	location = /orders { return 201 '{"id":"$request_id","state":"placed"}'; }
	location /orders/ { return 200 '{"state":"packed"}'; }`

const shopJourney = `
journeys:
  - name: buy
    flow:
      - {path: /products, capture: {item: {json: "$.items[*].id", pick: random}}}
      - {path: /orders, body: '{"item":{item}}', capture: {order: {json: $.id}}}
      - {path: "/orders/{order}"}
`

const shopJourneyInK6 = `
import http from 'k6/http';
export default function () {
  const items = http.get(__ENV.SHOP + '/products').json('items');
  const item = items[Math.floor(Math.random() * items.length)].id;
  const order = http.post(__ENV.SHOP + '/orders', JSON.stringify({item}), {headers: {'Content-Type': 'application/json'}}).json('id');
  http.get(__ENV.SHOP + '/orders/' + order, {tags: {name: 'order'}});
}
`

func (l lab) startShop() (*testrig.Nginx, func() int64) {
	nginx := testrig.StartNginx(l, testrig.NginxConfig{HTTP: "keepalive_requests 1000000000;", Server: shopSite})
	return nginx, func() int64 { return testrig.NumberIn(testrig.Get(l, nginx.URL+"/status"), `\d+ \d+ (\d+)`) }
}

// BenchmarkJourneys makes three requests with two JSON captures.
func BenchmarkJourneys(b *testing.B) {
	l := newLab(b)
	nginx, served := l.startShop()
	k6 := peer(served, "%s run --quiet --no-usage-report --address= --vus 50 --duration 2m --env SHOP=%s %s",
		testrig.Conda(b, "k6", "k6"), nginx.URL, testrig.WriteFile(b, "shop.js", shopJourneyInK6))
	k6.name = "k6"
	l.compare(l.client("knee", served, "%s -u 50 --preset %s", nginx.URL, testrig.WriteFile(b, "shop.yaml", shopJourney)), k6)
}

// BenchmarkIdleUsers shows the memory of a user that has logged in, with a cookie and a
// token, and then thinks. With a connection of its own it has that connection's too.
func BenchmarkIdleUsers(b *testing.B) {
	const few = 10
	l := newLab(b)
	nginx, served := l.startShop()
	preset := testrig.WriteFile(b, "shop.yaml", "login: [{path: /login, capture: {token: {json: token}}}]\nthink: 10h"+shopJourney)
	memory := func(users, connections int) float64 {
		before := served()
		run := l.launch(lastCore(), "run %s --preset %s -u %d -c %d -d 2m", nginx.URL, preset, users, connections)
		defer run.Kill()
		testrig.Wait(l, "the logins", func() bool { return served()-before >= int64(users) })
		time.Sleep(3 * *window)
		return resident(running{pid: run.PID()}.tree())
	}
	base := memory(few, few)
	fmt.Printf("\n%-24s %8s\n", "", "KB/user")
	fmt.Printf("%-24s %8.2f\n", "on 10 connections", (memory(50_000, few)-base)/1024/(50_000-few))
	fmt.Printf("%-24s %8.2f\n", "on a connection each", (memory(4000, 4000)-base)/1024/(4000-few))
}
