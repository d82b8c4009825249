package kafka

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	sizeBytes     = 4 // every request and reply begins with its size
	maxReplyBytes = 256 << 20
)

var (
	errReplyTooLarge = errors.New("the reply is too large")

	formatter = kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID))
)

// exchange sends a request and reads its reply. It does not check the correlation ID, because
// the caller is the connection's only user and closes it after any error.
func exchange(conn io.ReadWriter, req kmsg.Request) (kmsg.Response, error) {
	raw, err := exchangeBytes(conn, formatter.AppendRequest(nil, req, 0))
	if err != nil {
		return nil, err
	}
	body := kbin.Reader{Src: raw[sizeBytes:]}
	body.Int32() // the correlation ID
	reply := req.ResponseKind()
	if reply.IsFlexible() {
		kmsg.SkipTags(&body)
	}
	return reply, reply.ReadFrom(body.Src)
}

// exchangeBytes is exchange for an encoded request. Both it and the reply include their size.
func exchangeBytes(conn io.ReadWriter, request []byte) ([]byte, error) {
	if _, err := conn.Write(request); err != nil {
		return nil, err
	}
	var head [sizeBytes]byte
	if _, err := io.ReadFull(conn, head[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(head[:])
	if size > maxReplyBytes {
		return nil, fmt.Errorf("%w: it has %d bytes, and the limit is %d", errReplyTooLarge, size, maxReplyBytes)
	}
	reply := make([]byte, sizeBytes+size)
	copy(reply, head[:])
	_, err := io.ReadFull(conn, reply[sizeBytes:])
	return reply, err
}
