package kafka

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	loginVersion = 1 // the first in which the broker says how long a login lasts
	// A broker refuses a renewal that comes less than this long after the last one.
	shortestRenewal = time.Second
)

// dialFunc opens a connection to a broker.
type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// dial returns a function that connects with TLS and logs in, as configured.
// kafka-go could do both, but it never renews a login, and a broker that sets
// connections.max.reauth.ms closes each connection whose login has expired.
func (c Config) dial() (dialFunc, error) {
	secure, mechanism, err := c.security()
	if err != nil {
		return nil, err
	}
	connect := new(net.Dialer).DialContext
	if secure != nil {
		connect = (&tls.Dialer{Config: secure}).DialContext
	}
	if mechanism == nil {
		return connect, nil
	}
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		socket, err := connect(ctx, network, address)
		if err != nil {
			return nil, err
		}
		conn := &loginConn{Conn: socket, mechanism: mechanism}
		stop := context.AfterFunc(ctx, func() { _ = socket.Close() })
		err = conn.logIn(ctx)
		if !stop() {
			err = ctx.Err()
		}
		if err != nil {
			_ = socket.Close() // err says more
			return nil, fmt.Errorf("logging in to %s: %w", address, err)
		}
		return conn, nil
	}, nil
}

// loginConn is a connection that renews its SASL login before it expires. Its
// user must read each reply whole before it writes the next request.
type loginConn struct {
	net.Conn
	mechanism sasl.Mechanism
	renewAt   time.Time // zero if the login does not expire
	inRequest bool      // something has been written since the last read
}

func (c *loginConn) Read(p []byte) (int, error) {
	c.inRequest = false
	return c.Conn.Read(p)
}

// Write renews the login ahead of a request, under that request's deadline. A
// broker accepts a renewal even after the login has expired, so an idle
// connection needs none.
func (c *loginConn) Write(p []byte) (int, error) {
	if !c.inRequest && !c.renewAt.IsZero() && time.Now().After(c.renewAt) {
		if err := c.logIn(context.Background()); err != nil {
			return 0, fmt.Errorf("renewing the login: %w", err)
		}
	}
	c.inRequest = true
	return c.Conn.Write(p)
}

func (c *loginConn) logIn(ctx context.Context) error {
	reply, err := exchange(c.Conn, &kmsg.SASLHandshakeRequest{Version: loginVersion, Mechanism: c.mechanism.Name()})
	if err != nil {
		return err
	}
	if code := reply.(*kmsg.SASLHandshakeResponse).ErrorCode; code != 0 {
		return kafkago.Error(code)
	}
	conversation, message, err := c.mechanism.Start(ctx)
	for done := false; !done && err == nil; {
		if reply, err = exchange(c.Conn, &kmsg.SASLAuthenticateRequest{Version: loginVersion, SASLAuthBytes: message}); err != nil {
			return err
		}
		answer := reply.(*kmsg.SASLAuthenticateResponse)
		if answer.ErrorCode != 0 {
			return kafkago.Error(answer.ErrorCode)
		}
		c.renewAt = time.Time{}
		if lifetime := time.Duration(answer.SessionLifetimeMillis) * time.Millisecond; lifetime > 0 {
			c.renewAt = time.Now().Add(max(lifetime/2, shortestRenewal))
		}
		done, message, err = conversation.Next(ctx, answer.SASLAuthBytes)
	}
	return err
}
