package httphead

import (
	"bytes"
	"fmt"
	"io"
	"net/http"

	"github.com/knee/knee/engine/protocol"
)

// Refused wraps err with a transcript of the response. It reads the start of the body.
func Refused(err error, response *http.Response) error {
	body, readErr := io.ReadAll(io.LimitReader(response.Body, protocol.MaxBody+1))
	return &protocol.TranscribedError{Err: err, Transcribe: func() (t protocol.Transcript) {
		request := response.Request
		t.Request.Head = head(fmt.Sprintf("%s %s HTTP/1.1\nHost: %s", request.Method, request.URL.RequestURI(), request.URL.Host), request.Header)
		if request.GetBody != nil {
			sent, _ := request.GetBody() // it is in memory
			t.Request.Body, _ = io.ReadAll(sent)
		}
		t.Reply = protocol.Message{Head: head(response.Proto+" "+response.Status, response.Header), Body: body}
		if readErr != nil || len(body) > protocol.MaxBody {
			t.Reply.Size = response.ContentLength
		}
		return t
	}}
}

func head(start string, header http.Header) []byte {
	text := bytes.NewBufferString(start + "\n")
	_ = header.Write(text)
	return text.Bytes()
}
