package testrig

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// A Shop is an Express application with sessions, CSRF tokens, compression and JWTs.
type Shop struct {
	URL string
	t   testing.TB
}

// ShopCounts is what a Shop has seen.
type ShopCounts struct {
	Logins, Setups, Orders int64
	Expired                int64 // tokens
	MixedUp                int64 // requests with one user's token and another's session or name
	Compressed             int64
	Requests               map[string]int64  // by method, route and status
	Headers                map[string]string // the names of the last such request's
	Buyers                 map[string]int64  // their orders
}

// StartShop starts one whose tokens last so many seconds.
func StartShop(t testing.TB, tokenSeconds int) *Shop {
	t.Helper()
	port := Port(t)
	app := filepath.Join(Root(t), "internal", "testrig", "testdata", "shop", "app.js")
	Start(t, Node(t, app, strconv.Itoa(port), strconv.Itoa(tokenSeconds))).WaitListening(Addr(port))
	return &Shop{"http://" + Addr(port), t}
}

// Counts asks the shop.
func (s *Shop) Counts() (counts ShopCounts) {
	s.t.Helper()
	check(s.t, json.Unmarshal([]byte(Get(s.t, s.URL+"/seen")), &counts))
	return counts
}

// Shoppers returns a CSV file of the names and passwords that a Shop knows.
func Shoppers(n int) string {
	var rows strings.Builder
	rows.WriteString("name,password\n")
	for i := range n {
		fmt.Fprintf(&rows, "shopper%d,\"shopper%[1]d & \"\"more\"\"\"\n", i+1)
	}
	return rows.String()
}
