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

	"github.com/tallymeter/tallymeter/internal/config/setting"
)

// refusalError is a refusal for which Kafka has no error code. Its text says what to change.
type refusalError string

func (r refusalError) Error() string { return string(r) }

// Explain says which settings to look at if err is a refusal, and otherwise
// returns it unchanged.
func Explain(err error) error {
	switch {
	case !Refused(err), errors.As(err, new(refusalError)):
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

// isClosedByBroker reports whether the broker closed the connection. That includes a reply of
// an absurd size, which is how a TLS listener's alert looks to a client without TLS.
func isClosedByBroker(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) || errors.Is(err, errReplyTooLarge)
}

// diagnoseClose finds out why a broker closed the connection, and returns nil if it finds no
// wrong setting. A broker gives no reason to a client that uses the wrong protocol, so this
// connects again, with and without TLS, to see what works.
func (c Config) diagnoseClose(ctx context.Context) error {
	secure, login, err := c.security()
	if err != nil {
		return nil
	}
	for _, broker := range c.Brokers {
		dialer := &kafkago.Dialer{ClientID: clientID, Timeout: dialTimeout, TLS: secure, SASLMechanism: login}
		answered, err := probe(ctx, dialer, broker)
		switch {
		case err == nil:
			return nil
		case Refused(err):
			return err // Unlike logIn, this dialer reports a connection closed during a login as a refusal.
		case !isClosedByBroker(err):
			continue
		case answered && dialer.SASLMechanism == nil:
			return refusalError("the broker at " + broker + " hangs up after the greeting, so it probably wants a login: set kafka.sasl")
		case answered:
			continue
		}

		// Try again with TLS switched the other way, and with no login, so that no secret is
		// sent.
		other := &kafkago.Dialer{ClientID: clientID, Timeout: dialTimeout}
		if dialer.TLS == nil {
			other.TLS = &tls.Config{MinVersion: tls.VersionTLS12}
		}
		answered, err = probe(ctx, other, broker)
		switch {
		case dialer.TLS != nil && answered:
			return refusalError("the broker at " + broker + " does not speak TLS: use its TLS listener, or turn kafka.tls.enabled off")
		case dialer.TLS == nil && (answered || errors.As(err, new(*tls.CertificateVerificationError))):
			return refusalError("the broker at " + broker + " speaks TLS: set kafka.tls.enabled")
		}
	}
	return nil
}

// probe asks for a broker's versions, which needs no login, and then for the cluster's
// members, which does. answered says that the first request succeeded.
func probe(ctx context.Context, dialer *kafkago.Dialer, broker string) (answered bool, err error) {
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

// SessionTimeoutError returns the error for a session timeout that the broker refuses.
func SessionTimeoutError(timeout time.Duration) error {
	return setting.Errorf("kafka.session_timeout",
		"%v is outside the broker's group.min.session.timeout.ms and group.max.session.timeout.ms", timeout)
}
