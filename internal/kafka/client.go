// Package kafka talks to Kafka over kafka-go's connections, with requests
// encoded by franz-go. kafka-go's own request versions carry no topic IDs, and
// its readers hand over aborted records, so neither can give exact counts.
package kafka

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tallymeter/tallymeter/internal/waiting"
)

const (
	metadataVersion = 12 // the first with reliable topic IDs
	fetchVersion    = 13 // the first that names topics by ID
	offsetsVersion  = 4
	epochsVersion   = 4

	anyBroker      = -1
	requestTimeout = 10 * time.Second
	maxReplyBytes  = 256 << 20

	sightings     = 3
	sightingPause = 200 * time.Millisecond
)

// ErrTooOld says that a broker cannot name topics by ID.
var ErrTooOld = fmt.Errorf("the broker is older than Kafka 3.1: it does not offer Fetch v%d and Metadata v%d", fetchVersion, metadataVersion)

// Client sends requests. It is safe for concurrent use.
type Client struct {
	config    Config
	transport *kafkago.Transport
	addr      net.Addr
	modern    atomic.Bool
}

// Open returns a client for the given topics. It does no I/O.
func Open(c Config, topics []string) (*Client, error) {
	transport, err := c.Transport()
	if err != nil {
		return nil, err
	}
	transport.MetadataTopics = append([]string{}, topics...) // nil would poll every topic
	transport.MetadataTTL = 2 * time.Second                  // how long a new broker stays unknown
	return &Client{config: c, transport: transport, addr: kafkago.TCP(c.Brokers...)}, nil
}

// Close ends the client's connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

func request[R kmsg.Response](ctx context.Context, c *Client, broker int32, version int16, req kmsg.Request) (reply R, err error) {
	// Only a deadline interrupts kafka-go's socket.
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	req.SetVersion(version)
	answer, err := c.roundTrip(ctx, &rawRequest{req, broker})
	if err != nil {
		return reply, fmt.Errorf("kafka %s: %w", kmsg.NameForKey(req.Key()), err)
	}
	return answer.(rawReply).Response.(R), nil
}

// roundTrip names the cause when the cluster turns us away. A broker that dies
// during a login looks the same for a moment, so one sighting is not believed.
func (c *Client) roundTrip(ctx context.Context, req *rawRequest) (protocol.Message, error) {
	for seen := 1; ; seen++ {
		answer, err := c.transport.RoundTrip(ctx, c.addr, req)
		if err == nil || req.broker != anyBroker {
			return answer, err
		}
		if hungUp(err) {
			err = cmp.Or(c.config.whyHungUp(ctx), err)
		}
		if !Refused(err) || seen == sightings {
			return nil, err
		}
		if !waiting.Sleep(ctx, sightingPause) {
			return nil, ctx.Err()
		}
	}
}

// checkVersions returns ErrTooOld for a broker that would otherwise just hang up.
func (c *Client) checkVersions(ctx context.Context) error {
	if c.modern.Load() {
		return nil
	}
	reply, err := request[*kmsg.ApiVersionsResponse](ctx, c, anyBroker, 0, kmsg.NewPtrApiVersionsRequest())
	if err != nil {
		return err
	}
	newest := map[kmsg.Key]int16{}
	for _, api := range reply.ApiKeys {
		newest[kmsg.Key(api.ApiKey)] = api.MaxVersion
	}
	if newest[kmsg.Fetch] < fetchVersion || newest[kmsg.Metadata] < metadataVersion {
		return ErrTooOld
	}
	c.modern.Store(true)
	return nil
}

// rawRequest lets kafka-go route and carry a request that it cannot encode.
type rawRequest struct {
	kmsg.Request
	broker int32
}

type rawReply struct{ kmsg.Response }

var formatter = kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID))

func (r rawReply) ApiKey() protocol.ApiKey                  { return protocol.ApiKey(r.Key()) }
func (r *rawRequest) ApiKey() protocol.ApiKey               { return protocol.ApiKey(r.Key()) }
func (*rawRequest) Required(map[protocol.ApiKey]int16) bool { return true }

func (r *rawRequest) Broker(protocol.Cluster) (protocol.Broker, error) {
	return protocol.Broker{ID: r.broker}, nil
}

// RawExchange has the connection to itself, and any error closes it, so the
// correlation ID has nothing to tell apart.
func (r *rawRequest) RawExchange(conn io.ReadWriter) (protocol.Message, error) {
	if _, err := conn.Write(formatter.AppendRequest(nil, r.Request, 0)); err != nil {
		return nil, err
	}
	var head [4]byte
	if _, err := io.ReadFull(conn, head[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(head[:])
	if size > maxReplyBytes {
		return nil, fmt.Errorf("the reply has %d bytes, and the limit is %d", size, maxReplyBytes)
	}
	body := kbin.Reader{Src: make([]byte, size)}
	if _, err := io.ReadFull(conn, body.Src); err != nil {
		return nil, err
	}
	body.Int32() // the correlation ID
	reply := r.ResponseKind()
	if reply.IsFlexible() {
		kmsg.SkipTags(&body)
	}
	return rawReply{reply}, reply.ReadFrom(body.Src)
}
