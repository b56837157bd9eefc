package testrig

import (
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
	app := filepath.Join(Root(t), "internal", "testrig", "testdata", "shop", "app.js")
	return &Shop{"http://" + StartPeer(t, Node, app, strconv.Itoa(tokenSeconds)), t}
}

// Counts asks the shop.
func (s *Shop) Counts() ShopCounts {
	s.t.Helper()
	return GetJSON[ShopCounts](s.t, s.URL+"/seen")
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
