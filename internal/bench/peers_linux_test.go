package bench

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/knee/knee/engine/driver"
	"github.com/knee/knee/internal/testrig"
	"github.com/knee/knee/internal/testrig/loadtest"
)

// All three clients ask for the same 10,000 keys, named as redis-benchmark names them
// but for the padding, which memtier_benchmark can only get from its prefix.
const (
	sameKeys    = "--key-prefix key:0000000 --keys 10000..19999 --size 1KB"
	memtier     = "memtier_benchmark -s 127.0.0.1 -p %v -t 1 -c 50 --pipeline %d --ratio 0:1 --key-prefix key:0000000 --key-minimum 10000 --key-maximum 19999 --distinct-client-seed --test-time 120 --hide-histogram"
	redisBench  = "redis-benchmark -h 127.0.0.1 -p %d -c 50 -P %d -r 10000 -n 1000000000 -q GET key:__rand_int__"
	paddedKeys  = "--key-prefix key: --key-digits 12 --keys 0..9999 --size 1KB"
	thenReadOne = " --prefill -n 1 -k"
)

func (l lab) fill(url string) {
	for _, keys := range []string{sameKeys, paddedKeys} {
		l.knee.OK(strings.Fields("run " + url + " " + keys + thenReadOne)...)
	}
}

// onEachDriver returns knee as it runs by default, then on the other native drivers.
func (l lab) onEachDriver(served func() int64, line string, args ...any) []client {
	clients := []client{l.client("knee", served, line, args...)}
	for _, kind := range driver.Kinds()[1:] {
		if kind.Name != driver.Portable.Name {
			clients = append(clients, l.client("knee on "+kind.Name, served, line+" --driver "+kind.Name, args...))
		}
	}
	return clients
}

func BenchmarkRedis(b *testing.B) {
	for _, pipeline := range []int{10, 1} {
		b.Run(fmt.Sprint("pipeline", pipeline), func(b *testing.B) {
			l := newLab(b)
			redis := testrig.StartRedis(b)
			l.fill(redis.URL)
			gets := getsOf(redis)
			l.compare(append(l.onEachDriver(gets, "%s -c 50 -p %d "+sameKeys, redis.URL, pipeline),
				peer(gets, memtier, redis.Port, pipeline), peer(gets, redisBench, redis.Port, pipeline))...)
		})
	}
	b.Run("TLS", func(b *testing.B) {
		l := newLab(b)
		redis := testrig.StartRedisTLS(b, testrig.NewCA(b))
		l.fill(redis.URL)
		gets := getsOf(redis)
		_, port, _ := net.SplitHostPort(redis.TLSAddr)
		l.compare(append(l.onEachDriver(gets, "rediss://%s -c 50 -p 10 -k "+sameKeys, redis.TLSAddr),
			peer(gets, memtier+" --tls --tls-skip-verify", port, 10))...)
	})
	b.Run("100KB", func(b *testing.B) {
		const keys = "--key-prefix key:0000000 --keys 10000..10499 --size 100KB"
		l := newLab(b)
		redis := testrig.StartRedis(b)
		l.knee.OK(strings.Fields("run " + redis.URL + " " + keys + thenReadOne)...)
		gets := getsOf(redis)
		l.compare(append(l.onEachDriver(gets, "%s -c 50 "+keys, redis.URL), peer(gets, memtier+" --key-maximum 10499", redis.Port, 1))...)
	})
	b.Run("routing", func(b *testing.B) {
		l := newLab(b)
		one, three := l.startCluster(1), l.startCluster(3)
		l.fill(one[0].URL)
		l.fill(three[0].URL)
		l.compare(l.client("three primaries", getsOf(three...), "%s -c 17 -p 10 "+sameKeys, three[0].URL),
			l.client("one primary", getsOf(one...), "%s -c 50 -p 10 --cluster on "+sameKeys, one[0].URL),
			l.client("one, not routed", getsOf(one...), "%s -c 50 -p 10 --cluster off "+sameKeys, one[0].URL))
	})
	b.Run("dashboard", func(b *testing.B) {
		l := newLab(b)
		redis := testrig.StartRedis(b)
		l.fill(redis.URL)
		plain := l.client("plain output", getsOf(redis), "%s -c 50 -p 10 "+sameKeys, redis.URL)
		drawn := plain
		drawn.name, drawn.dashboard = "dashboard", true
		l.compare(drawn, plain)
	})
	b.Run("tenfold", func(b *testing.B) {
		l := newLab(b)
		redis := testrig.StartRedis(b)
		l.fill(redis.URL)
		with := func(load string) client {
			return l.client(load, getsOf(redis), "%s -p 10 %s "+sameKeys, redis.URL, load)
		}
		l.compare(with("-u 50 -c 50"), with("-u 500 -c 50"), with("-u 500 -c 500"))
	})
}

const (
	h1load  = "h1load -t 1 -c 50 -d 120 "
	gcannon = "gcannon %s/ -t 1 -c 50 -d 120s"
)

func BenchmarkHTTP(b *testing.B) {
	b.Run("1.1", func(b *testing.B) {
		l := newLab(b)
		nginx, served := l.startNginx()
		l.compare(append(l.onEachDriver(served, "%s/ -c 50", nginx.URL), peer(served, h1load+"%s/", nginx.URL),
			peer(served, gcannon, nginx.URL), peer(served, "wrk -t 1 -c 50 -d 120 %s/", nginx.URL),
			l.client("with placeholders", served, "%s/{seq}?id={uuid} -c 50 -H X-User:{user}", nginx.URL))...)
	})
	b.Run("pipeline16", func(b *testing.B) {
		l := newLab(b)
		nginx, served := l.startNginx()
		l.compare(l.client("knee", served, "%s/ -c 50 -p 16", nginx.URL), peer(served, gcannon+" -p 16", nginx.URL))
	})
	b.Run("reconnecting", func(b *testing.B) {
		l := newLab(b)
		nginx, served := l.startNginx()
		l.compare(append(l.onEachDriver(served, "%s/ -c 50 --no-keepalive", nginx.URL), peer(served, h1load+"-r 1 %s/", nginx.URL))...)
	})
	b.Run("256KB", func(b *testing.B) {
		l := newLab(b)
		nginx, served := l.startNginx()
		l.compare(append(l.onEachDriver(served, "%s/large -c 50", nginx.URL), peer(served, h1load+"%s/large", nginx.URL))...)
	})
	b.Run("TLS", func(b *testing.B) {
		l := newLab(b)
		nginx, served := l.startNginx()
		l.compare(l.client("knee", served, "%s/ -c 50 -k --http1.1", nginx.TLSURL),
			peer(served, h1load+"%s/", nginx.TLSURL), peer(served, "wrk -t 1 -c 50 -d 120 %s/", nginx.TLSURL))
	})
	b.Run("2", func(b *testing.B) {
		l := newLab(b)
		nginx, served := l.startNginx()
		l.compare(l.client("knee", served, "%s/ -c 10 -p 10 --http2", nginx.H2CURL), peer(served, "h2load -t 1 -c 10 -m 10 -D 120 %s/", nginx.H2CURL))
	})
}

func BenchmarkGRPC(b *testing.B) {
	l := newLab(b)
	server := loadtest.BuiltIn(b)
	served := func() int64 { return server.Count("grpc") }
	emptyMessage := testrig.WriteFile(b, "request", "\x00\x00\x00\x00\x00")
	l.compare(l.client("knee", served, "%s -c 10 -p 10", server.URLs["grpc"]),
		peer(served, "h2load -t 1 -c 10 -m 10 -D 120 -d %s -H content-type:application/grpc -H te:trailers %s/grpc.health.v1.Health/Check",
			emptyMessage, strings.TrimSuffix(strings.Replace(server.URLs["grpc"], "grpc", "http", 1), "/")))
}

func BenchmarkWebSocket(b *testing.B) {
	l := newLab(b)
	echo := l.startEcho()
	few := l.onEachDriver(echo.served.Load, "ws://%s/ -c 400 --size 64", echo.address)
	many := l.onEachDriver(echo.served.Load, "ws://%s/ -c 15000 --size 64", echo.address)
	for i := range many {
		many[i].name = "15k: " + many[i].name
		many[i].open, many[i].connections = echo.open.Load, 15_000
	}
	l.compare(slices.Concat(few, []client{peer(echo.served.Load, "load_test 400 %s 0 0 64", strings.Replace(echo.address, ":", " ", 1))}, many)...)
}

// BenchmarkTwoCores is to be read in the column of replies a second. The server
// shares one of the two cores, so it has to cost next to nothing.
func BenchmarkTwoCores(b *testing.B) {
	l := newLab(b)
	canned := l.startCanned()
	one := l.client("one core", canned.served.Load, "http://%s/ -c 20 -p 200", canned.address)
	two := one
	two.name, two.cores = "two cores", "0,1"
	l.compare(two, one)
}
