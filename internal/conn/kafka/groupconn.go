package kafka

import (
	"bytes"
	"encoding/binary"
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// groupConn is the connection of a kafka-go consumer group. It changes two behaviours for
// which that library has no option.
//
// The group's leader asks about every member's topics with "create it if it is missing" turned
// on, which brings a deleted topic back. groupConn turns that off.
//
// The group also sends a commit while a heartbeat is unanswered, which would leave no safe
// moment to renew a login. So Write waits for the reply to each request, and Read only returns
// replies that have already come.
type groupConn struct {
	net.Conn
	request []byte // the part of a request that has been written so far

	mu      sync.Mutex
	replies bytes.Buffer
}

func (c *groupConn) Write(p []byte) (int, error) {
	c.request = append(c.request, p...)
	for len(c.request) >= sizeBytes {
		end := sizeBytes + int(binary.BigEndian.Uint32(c.request))
		if len(c.request) < end {
			break
		}
		request := c.request[:end]
		c.request = c.request[end:]
		forbidTopicCreation(request[sizeBytes:])
		reply, err := exchangeBytes(c.Conn, request)
		if err != nil {
			return 0, err
		}
		c.mu.Lock()
		c.replies.Write(reply)
		c.mu.Unlock()
	}
	return len(p), nil
}

func (c *groupConn) Read(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.replies.Read(p)
}

// SetWriteDeadline also bounds the wait for the reply, which is part of Write.
func (c *groupConn) SetWriteDeadline(t time.Time) error { return c.SetDeadline(t) }

// SetReadDeadline does nothing, since Read never waits.
func (c *groupConn) SetReadDeadline(time.Time) error { return nil }

// forbidTopicCreation clears AllowAutoTopicCreation if request asks for metadata.
// That flag is the last byte of versions 4 to 7, and kafka-go sends version 6.
func forbidTopicCreation(request []byte) {
	key, version := kmsg.Key(binary.BigEndian.Uint16(request)), binary.BigEndian.Uint16(request[2:])
	if key == kmsg.Metadata && version >= 4 && version <= 7 {
		request[len(request)-1] = 0
	}
}
