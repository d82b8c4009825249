package kafka

import (
	"fmt"
	"time"

	"github.com/tallymeter/tallymeter/internal/setting"
)

// Explain says which settings to look at if err is a refusal, and otherwise
// returns it unchanged.
func Explain(err error) error {
	switch {
	case setting.TLSRefused(err):
		return fmt.Errorf("the TLS handshake with Kafka failed; check the certificates in kafka.tls: %w", err)
	case Refused(err):
		return fmt.Errorf("refused by Kafka; check the user name and password in kafka.sasl, and the user's ACLs: %w", err)
	}
	return err
}

// ErrSessionTimeout is the error for a session timeout that the broker refuses.
func ErrSessionTimeout(timeout time.Duration) error {
	return setting.Errorf("kafka.session_timeout",
		"%v is outside the broker's group.min.session.timeout.ms and group.max.session.timeout.ms", timeout)
}
