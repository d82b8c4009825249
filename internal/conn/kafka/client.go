// Package kafka owns every connection to Kafka: its settings and logins, the requests for
// metadata, offsets and records, and the publisher.
//
// A reader gets only committed records, each with the leader epoch that wrote it. Topics are
// fetched by ID, so a topic that was deleted and created again is never taken for the old one.
// The package never creates a topic, and it bounds the size of every reply and of every
// decompressed batch.
//
// Requests travel over kafka-go's connections but are encoded by franz-go. kafka-go's own
// requests carry no topic IDs, and its readers return aborted records, so they could not give
// exact counts.
package kafka

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tallymeter/tallymeter/internal/conn/waiting"
)

const (
	metadataVersion = 12 // the first with reliable topic IDs
	fetchVersion    = 13 // the first that names topics by ID
	offsetsVersion  = 4
	epochsVersion   = 4

	anyBroker      = -1
	requestTimeout = 10 * time.Second

	// A refusal is reported only after this many attempts in a row have met it.
	refusalAttempts   = 3
	refusalRetryPause = 200 * time.Millisecond
)

// ErrTooOld says that a broker cannot name topics by ID.
var ErrTooOld = fmt.Errorf("the broker is older than Kafka 3.1: it does not offer Fetch v%d and Metadata v%d", fetchVersion, metadataVersion)

// Client sends requests. It is safe for concurrent use.
type Client struct {
	config          Config
	transport       *kafkago.Transport
	addr            net.Addr
	versionsChecked atomic.Bool
	throttle        throttle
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

// RequestError says that a request to Kafka got no usable reply.
type RequestError struct {
	// Request is the request's name in Kafka's protocol, such as "Metadata".
	Request string
	Err     error
}

func (e *RequestError) Error() string { return fmt.Sprintf("kafka %s: %v", e.Request, e.Err) }

func (e *RequestError) Unwrap() error { return e.Err }

// request sends req to a broker, and waits out any throttle that keeps it from being answered.
func request[R kmsg.Response](ctx context.Context, c *Client, broker int32, version int16, req kmsg.Request) (none R, err error) {
	req.SetVersion(version)
	for {
		reply, err := c.roundTrip(ctx, broker, req)
		again := false
		if err == nil {
			again, err = c.waitOutThrottle(ctx, req, reply)
		}
		if err != nil {
			return none, &RequestError{Request: kmsg.NameForKey(req.Key()), Err: err}
		}
		if !again {
			return reply.(R), nil
		}
	}
}

// roundTrip sends one request. If the cluster refuses the connection, the error says why. A
// broker that dies during a login looks like a refusal for a moment, so the request is tried
// refusalAttempts times first.
func (c *Client) roundTrip(ctx context.Context, broker int32, req kmsg.Request) (kmsg.Response, error) {
	// Only a deadline interrupts kafka-go's socket.
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for attempt := 1; ; attempt++ {
		answer, err := c.send(ctx, broker, req)
		if err == nil || broker != anyBroker {
			return answer, err
		}
		if isClosedByBroker(err) {
			err = cmp.Or(c.config.diagnoseClose(ctx), err)
		}
		if !Refused(err) || attempt == refusalAttempts {
			return nil, err
		}
		if !waiting.Sleep(ctx, refusalRetryPause) {
			return nil, ctx.Err()
		}
	}
}

// send returns as soon as the reply has come, though RawExchange may keep the connection for longer.
func (c *Client) send(ctx context.Context, broker int32, req kmsg.Request) (kmsg.Response, error) {
	ctx, stopWaiting := context.WithCancel(ctx)
	defer stopWaiting()
	raw := &rawRequest{Request: req, broker: broker, reply: make(chan kmsg.Response, 1), stopWaiting: stopWaiting}
	_, err := c.transport.RoundTrip(ctx, c.addr, raw)
	select {
	case reply := <-raw.reply:
		return reply, nil
	default:
		return nil, err
	}
}

// checkVersions returns ErrTooOld for an old broker, which would otherwise close the
// connection without saying why.
func (c *Client) checkVersions(ctx context.Context) error {
	if c.versionsChecked.Load() {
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
	c.versionsChecked.Store(true)
	return nil
}

// rawRequest lets kafka-go route and carry a request that it cannot encode.
type rawRequest struct {
	kmsg.Request
	broker      int32
	reply       chan kmsg.Response
	stopWaiting context.CancelFunc
}

func (r *rawRequest) ApiKey() protocol.ApiKey               { return protocol.ApiKey(r.Key()) }
func (*rawRequest) Required(map[protocol.ApiKey]int16) bool { return true }

func (r *rawRequest) Broker(protocol.Cluster) (protocol.Broker, error) {
	return protocol.Broker{ID: r.broker}, nil
}

// RawExchange keeps a throttled connection out of the pool for as long as the
// broker ignores it. Otherwise the next request would take it, and time out.
func (r *rawRequest) RawExchange(conn io.ReadWriter) (protocol.Message, error) {
	reply, err := exchange(conn, r.Request)
	if err != nil {
		return nil, err
	}
	r.reply <- reply
	if pause := throttlePause(reply); pause > 0 {
		r.stopWaiting()
		time.Sleep(pause)
	}
	return r, nil // kafka-go wants a message, which send ignores
}
