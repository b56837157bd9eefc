package importer

import (
	"fmt"
	"strings"

	"github.com/knee/knee/engine/lazyregexp"
	"github.com/knee/knee/protocols/template"
)

var redisField = lazyregexp.New(`\\?__(key|samekey|data)__`)

// redisLiteral escapes knee's __key__, __samekey__ and __data__, and turns placeholders off if there are any.
func (c *command) redisLiteral(argument string) string {
	if c.literal(argument, template.Argument) != argument {
		c.cannotEscape = true
	}
	return redisField.ReplaceAllStringFunc(argument, func(field string) string {
		if field[0] == '\\' {
			c.lose("the backslash before %s", field[1:])
		}
		return `\` + field
	})
}

// redisServer holds the connection flags that the Redis tools share.
type redisServer struct {
	uri, host, socket, user, password string
	port, database                    int64
	tls, cluster                      bool
}

func (c *command) redisTarget(s redisServer) {
	scheme, database := "redis://", ""
	if s.tls {
		scheme = "rediss://"
	}
	if s.database > 0 {
		database = fmt.Sprint("/", s.database)
	}
	switch {
	case s.uri != "":
		c.target(strings.Replace(s.uri, "redis://", scheme, 1))
	case s.socket != "":
		c.target(scheme + "localhost" + database)
		c.set("unix-socket", s.socket)
	default:
		c.target(scheme + address(s.host, s.port) + database)
	}
	if s.user != "" {
		c.set("username", s.user)
	}
	if s.password != "" {
		c.set("password", s.password)
	}
	if s.cluster {
		c.set("cluster", "on")
	} else {
		c.set("cluster", "off")
	}
}
