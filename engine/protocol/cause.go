package protocol

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/url"
	"os"
	"strings"
	"syscall"
)

// Causes that the engine gives.
const (
	CauseTimedOut      = "timed out"
	CauseUnsent        = "unsent: no free connection"
	CauseNoUser        = "unsent: no free user"
	CauseBehindTimeout = "connection closed: an earlier request timed out"
	CauseClosed        = "connection closed by the target"
	CauseOutOfFiles    = "this machine is out of file descriptors"
	CauseOutOfPorts    = "this machine is out of local ports"
	// CauseOwnLimit begins the cause of a request that a protocol refused, to bound its own sockets.
	CauseOwnLimit = "knee's limit of "
)

// These are joined to io.EOF where it is known whether the target read what was in flight.
var (
	ErrClosedAfterReading  = errors.New("closed after reading the request")
	ErrClosedBeforeReading = errors.New("closed before reading the request") // on a connection that it had answered
)

// Cause words an error so that like failures group together: without the
// addresses, ports and URLs that the standard library puts in.
func Cause(err error) string {
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		if dns.IsNotFound {
			return "unknown host " + dns.Name
		}
		return "cannot look up host " + dns.Name
	}
	if bad, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "bad certificate: " + strings.TrimPrefix(bad.Err.Error(), "x509: ") + " (see --cacert, --sni and --insecure)"
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return "the target does not speak TLS (check the scheme and port)"
	}
	switch {
	case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE):
		return CauseOutOfFiles
	case errors.Is(err, syscall.EADDRNOTAVAIL), errors.Is(err, syscall.EADDRINUSE):
		return CauseOutOfPorts
	case errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE):
		return "connection reset by the target"
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return CauseClosed
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, os.ErrDeadlineExceeded):
		return "connecting timed out"
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno.Error()
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err.Error()
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		return request.Err.Error()
	}
	return err.Error()
}
