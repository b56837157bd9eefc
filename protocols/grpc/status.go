package grpc

import (
	"encoding/hex"
	"net/http"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/net/http2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/knee/knee/engine/redact"
)

const lastCode = codes.Unauthenticated

func defined(code codes.Code) codes.Code {
	if code > lastCode {
		return codes.Unknown
	}
	return code
}

// statusNumber is a code as a Request.Status, in which 0 means none.
func statusNumber(code codes.Code) uint16 { return uint16(code) + 1 }

func statusName(number int) string { return codes.Code(number - 1).String() }

type servingStatus = grpc_health_v1.HealthCheckResponse_ServingStatus

// A fault is a malformed or unexpected reply, whatever its grpc-status.
type fault struct {
	code codes.Code
	text string
}

var (
	tooLarge       = &fault{codes.ResourceExhausted, "the reply has a message of over 64 MB"}
	compressed     = &fault{codes.Internal, "the reply is compressed, which knee did not ask for"}
	badPrefix      = &fault{codes.Internal, "the reply is not made of messages"}
	cutMessage     = &fault{codes.Internal, "the reply ends within a message"}
	noMessage      = &fault{codes.Internal, "the reply has no message, and the method returns one"}
	extraMessage   = &fault{codes.Internal, "the reply has several messages, and the method returns one"}
	badHealthReply = &fault{codes.Internal, "the reply is not that of a health check"}
	noStatus       = &fault{codes.Internal, "the reply ends without a valid grpc-status"}
)

const streamReset = "stream reset: "

func appendNotGRPC(buf []byte, httpStatus int) []byte {
	return append(strconv.AppendInt(append(buf, "the reply is HTTP "...), int64(httpStatus), 10), ", not gRPC"...)
}

// codeOfHTTP is gRPC's mapping from the HTTP status of a non-gRPC reply, such as a proxy's.
func codeOfHTTP(status int) codes.Code {
	switch status {
	case http.StatusBadRequest:
		return codes.Internal
	case http.StatusUnauthorized:
		return codes.Unauthenticated
	case http.StatusForbidden:
		return codes.PermissionDenied
	case http.StatusNotFound:
		return codes.Unimplemented
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return codes.Unavailable
	}
	return codes.Unknown
}

func codeOfReset(code http2.ErrCode) codes.Code {
	switch {
	case code == http2.ErrCodeRefusedStream:
		return codes.Unavailable
	case code == http2.ErrCodeCancel:
		return codes.Canceled
	case code == http2.ErrCodeEnhanceYourCalm, code == http2.ErrCodeFlowControl:
		return codes.ResourceExhausted
	case code == http2.ErrCodeInadequateSecurity:
		return codes.PermissionDenied
	case code > http2.ErrCodeHTTP11Required:
		return codes.Unknown
	}
	return codes.Internal
}

// appendUnescaped decodes a grpc-message. A percent sign that starts no escape stays.
func appendUnescaped(buf, text []byte) []byte {
	for i := 0; i < len(text); i++ {
		if text[i] == '%' && i+2 < len(text) {
			if longer, err := hex.AppendDecode(buf, text[i+1:i+3]); err == nil {
				buf, i = longer, i+2
				continue
			}
		}
		buf = append(buf, text[i])
	}
	return buf
}

// Every cause begins with unhealthy or one of kinds.
const unhealthy = "health check"

var kinds = func() (byCode [lastCode + 1]string) {
	for code := range lastCode + 1 {
		byCode[code] = "gRPC " + code.String()
	}
	return byCode
}()

// causes keeps the first few distinct messages of each kind of failure. Later ones are counted
// under the kind alone, since each may hold a unique id.
type causes struct {
	mu   sync.Mutex
	seen map[string][]string
}

const messagesPerKind = 4

func (c *causes) of(kind, message string, secrets []string) string {
	message = redact.Line(message, secrets...)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.seen == nil {
		c.seen = map[string][]string{}
	}
	known := slices.Contains(c.seen[kind], message)
	if message == "" || !known && len(c.seen[kind]) == messagesPerKind {
		return kind
	}
	if !known {
		c.seen[kind] = append(c.seen[kind], message)
	}
	return kind + ": " + message
}

// notSent returns the cause for a body that is no valid message once its placeholders are filled.
func (w *workload) notSent(err error) string { return w.causes.of("not sent", err.Error(), w.secrets) }
