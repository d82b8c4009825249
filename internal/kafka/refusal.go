package kafka

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tallymeter/tallymeter/internal/setting"
)

// refusal is one that Kafka has no error code for. Its text names the cure.
type refusal string

func (r refusal) Error() string { return string(r) }

// Explain says which settings to look at if err is a refusal, and otherwise
// returns it unchanged.
func Explain(err error) error {
	switch {
	case !Refused(err), errors.As(err, new(refusal)):
		return err
	case setting.TLSRefused(err):
		return fmt.Errorf("the TLS handshake with Kafka failed; check the certificates in kafka.tls: %w", err)
	case errors.Is(err, kafkago.SASLAuthenticationFailed), errors.Is(err, kerr.SaslAuthenticationFailed):
		return fmt.Errorf("refused by Kafka; check the user name and password in kafka.sasl: %w", err)
	case errors.Is(err, kafkago.UnsupportedSASLMechanism), errors.Is(err, kerr.UnsupportedSaslMechanism):
		return fmt.Errorf("refused by Kafka; the listener does not offer this kafka.sasl.mechanism: %w", err)
	case errors.Is(err, kafkago.IllegalSASLState), errors.Is(err, kerr.IllegalSaslState):
		return fmt.Errorf("refused by Kafka; the listener takes no SASL login, so empty kafka.sasl: %w", err)
	}
	return fmt.Errorf("refused by Kafka; the user's ACLs lack a permission: %w", err)
}

// hungUp includes a reply of an absurd size, which is how the parting alert of a TLS listener reads.
func hungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) || errors.Is(err, errReplyTooLarge)
}

// whyHungUp returns the refusal behind a closed connection, or nil if it finds
// none. Closing is all that a broker does to a client of the wrong protocol.
func (c Config) whyHungUp(ctx context.Context) error {
	secure, login, err := c.security()
	if err != nil {
		return nil
	}
	for _, broker := range c.Brokers {
		dialer := &kafkago.Dialer{ClientID: clientID, Timeout: dialTimeout, TLS: secure, SASLMechanism: login}
		greeted, err := greet(ctx, dialer, broker)
		switch {
		case err == nil:
			return nil
		case Refused(err):
			return err // unlike our own login, this dialer takes a hang-up in a login for a refusal
		case !hungUp(err):
			continue
		case greeted && dialer.SASLMechanism == nil:
			return refusal("the broker at " + broker + " hangs up after the greeting, so it probably wants a login: set kafka.sasl")
		case greeted:
			continue
		}

		// Greet it the other way, with no login, so that no secret travels.
		other := &kafkago.Dialer{ClientID: clientID, Timeout: dialTimeout}
		if dialer.TLS == nil {
			other.TLS = &tls.Config{MinVersion: tls.VersionTLS12}
		}
		greeted, err = greet(ctx, other, broker)
		switch {
		case dialer.TLS != nil && greeted:
			return refusal("the broker at " + broker + " does not speak TLS: use its TLS listener, or turn kafka.tls.enabled off")
		case dialer.TLS == nil && (greeted || errors.As(err, new(*tls.CertificateVerificationError))):
			return refusal("the broker at " + broker + " speaks TLS: set kafka.tls.enabled")
		}
	}
	return nil
}

// greet asks for a broker's versions, which need no login, and then for the
// cluster's members, which do. greeted says that the first was answered.
func greet(ctx context.Context, dialer *kafkago.Dialer, broker string) (greeted bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	// The dialer's login ignores the context, so the socket is closed under it.
	dialer.DialFunc = func(_ context.Context, network, address string) (net.Conn, error) {
		socket, err := new(net.Dialer).DialContext(ctx, network, address)
		if err == nil {
			context.AfterFunc(ctx, func() { _ = socket.Close() })
		}
		return socket, err
	}
	conn, err := dialer.DialContext(ctx, "tcp", broker)
	if err != nil {
		return false, err
	}
	if _, err := conn.ApiVersions(); err != nil {
		return false, err
	}
	_, err = conn.Brokers()
	return true, err
}

// ErrSessionTimeout is the error for a session timeout that the broker refuses.
func ErrSessionTimeout(timeout time.Duration) error {
	return setting.Errorf("kafka.session_timeout",
		"%v is outside the broker's group.min.session.timeout.ms and group.max.session.timeout.ms", timeout)
}
