package kafka

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"regexp"
	"strings"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/segmentio/kafka-go/sasl/scram"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	kgoplain "github.com/twmb/franz-go/pkg/sasl/plain"
	kgoscram "github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/tallymeter/tallymeter/internal/config/setting"
)

const (
	clientID    = "tallymeter"
	dialTimeout = 5 * time.Second
)

// Config is the kafka section of the configuration.
type Config struct {
	// Brokers are asked for the rest of the cluster. Default: 127.0.0.1:9092. List several,
	// so that a start does not depend on one.
	Brokers []string `key:"brokers"`
	// Group is the consumer group. Default: the app's name. Two apps must not share one.
	Group string `key:"group"`
	// SessionTimeout is how long a dead consumer keeps its partitions. Default: 10s. Less
	// gives quicker takeovers and more needless ones; brokers refuse under 6s by default.
	SessionTimeout time.Duration `key:"session_timeout"`
	// DeadLetterTopic gets a copy of each rejected record. Default: none.
	DeadLetterTopic string `key:"dead_letter_topic"`
	// CompactedTopics are compacted on purpose, so the records that compaction removes from
	// them are no loss. Default: none.
	CompactedTopics []string    `key:"compacted_topics"`
	TLS             setting.TLS `key:"tls"`
	SASL            SASL        `key:"sasl"`
}

// SASL says how to log in to Kafka.
type SASL struct {
	// Mechanism is plain, scram-sha-256 or scram-sha-512, in any letter case. Default: none.
	// Without TLS, plain shows the password to the network.
	Mechanism string         `key:"mechanism"`
	Username  string         `key:"username"`
	Password  setting.Secret `key:"password"`
}

// DefaultConfig returns the defaults, except for Group, which depends on the app.
func DefaultConfig() Config {
	return Config{Brokers: []string{"127.0.0.1:9092"}, SessionTimeout: 10 * time.Second}
}

// Validate returns a *setting.Error for the first wrong key. It reads the TLS files.
func (c Config) Validate() error {
	if err := setting.CheckServers("kafka.brokers", c.Brokers, "127.0.0.1:9092"); err != nil {
		return err
	}
	if c.SessionTimeout < 100*time.Millisecond || c.SessionTimeout > time.Hour {
		return setting.Errorf("kafka.session_timeout", "must be from 100ms to 1h, and within what the brokers allow (6s to 30m by default)")
	}
	if c.DeadLetterTopic != "" {
		if err := CheckTopic("kafka.dead_letter_topic", c.DeadLetterTopic); err != nil {
			return err
		}
	}
	for _, topic := range c.CompactedTopics {
		if err := CheckTopic("kafka.compacted_topics", topic); err != nil {
			return err
		}
	}
	_, _, err := c.security()
	return err
}

var topicName = regexp.MustCompile(`^[A-Za-z0-9._-]{1,249}$`)

// CheckTopic returns a *setting.Error for key if Kafka cannot have a topic of this name.
func CheckTopic(key, topic string) error {
	if !topicName.MatchString(topic) || topic == "." || topic == ".." {
		return setting.Errorf(key, "%q is not a topic name: use 1 to 249 ASCII letters, digits, '.', '_' and '-'", topic)
	}
	return nil
}

// Dialer returns what a kafka-go consumer group connects with. Its connections
// renew their logins, and never create a topic.
func (c Config) Dialer() (*kafkago.Dialer, error) {
	dial, err := c.dial()
	if err != nil {
		return nil, err
	}
	dialGroup := func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &groupConn{Conn: conn}, nil
	}
	return &kafkago.Dialer{ClientID: clientID, Timeout: dialTimeout, DialFunc: dialGroup}, nil
}

// Transport returns a new connection pool for kafka-go requests. Its connections renew their logins.
func (c Config) Transport() (*kafkago.Transport, error) {
	dial, err := c.dial()
	if err != nil {
		return nil, err
	}
	return &kafkago.Transport{ClientID: clientID, DialTimeout: dialTimeout, Dial: dial}, nil
}

// ClientOptions returns the brokers, TLS and SASL for a franz-go client.
func (c Config) ClientOptions() ([]kgo.Opt, error) {
	secure, _, err := c.security()
	if err != nil {
		return nil, err
	}
	options := []kgo.Opt{kgo.SeedBrokers(c.Brokers...), kgo.ClientID(clientID), kgo.DialTimeout(dialTimeout)}
	if secure != nil {
		options = append(options, kgo.DialTLSConfig(secure))
	}
	user, password := c.SASL.Username, string(c.SASL.Password)
	switch strings.ToLower(c.SASL.Mechanism) {
	case "plain":
		options = append(options, kgo.SASL(kgoplain.Auth{User: user, Pass: password}.AsMechanism()))
	case "scram-sha-256":
		options = append(options, kgo.SASL(kgoscram.Auth{User: user, Pass: password}.AsSha256Mechanism()))
	case "scram-sha-512":
		options = append(options, kgo.SASL(kgoscram.Auth{User: user, Pass: password}.AsSha512Mechanism()))
	}
	return options, nil
}

func (c Config) security() (*tls.Config, sasl.Mechanism, error) {
	secure, err := c.TLS.ConfigAt("kafka.tls")
	if err != nil {
		return nil, nil, err
	}
	login, err := c.SASL.mechanism()
	return secure, login, err
}

func (s SASL) mechanism() (sasl.Mechanism, error) {
	if s == (SASL{}) {
		return nil, nil
	}
	algorithms := map[string]scram.Algorithm{"plain": nil, "scram-sha-256": scram.SHA256, "scram-sha-512": scram.SHA512}
	algorithm, known := algorithms[strings.ToLower(s.Mechanism)]
	switch {
	case !known:
		return nil, setting.Errorf("kafka.sasl.mechanism", "must be plain, scram-sha-256 or scram-sha-512; to use none, leave username and password empty too")
	case s.Username == "":
		return nil, setting.Errorf("kafka.sasl.username", "is required with a mechanism")
	case s.Password == "":
		return nil, setting.Errorf("kafka.sasl.password", "is required with a mechanism")
	case algorithm == nil:
		return plain.Mechanism{Username: s.Username, Password: string(s.Password)}, nil
	}
	login, err := scram.Mechanism(algorithm, s.Username, string(s.Password))
	if err != nil { // The library's message quotes the password.
		return nil, setting.Errorf("kafka.sasl.password", "it or the username holds a character that SCRAM forbids, such as a line break")
	}
	return login, nil
}

// Refused reports whether err, from kafka-go or franz-go, means that Kafka refused a password,
// mechanism, certificate or permission. Unlike an outage, such an error does not go away by
// waiting.
func Refused(err error) bool {
	var (
		code  kafkago.Error
		franz *kerr.Error
	)
	if errors.As(err, &franz) {
		code = kafkago.Error(franz.Code)
	} else if !errors.As(err, &code) {
		return setting.TLSRefused(err) || errors.As(err, new(refusalError))
	}
	switch code {
	case kafkago.SASLAuthenticationFailed, kafkago.UnsupportedSASLMechanism, kafkago.IllegalSASLState,
		kafkago.TopicAuthorizationFailed, kafkago.GroupAuthorizationFailed, kafkago.ClusterAuthorizationFailed,
		kafkago.TransactionalIDAuthorizationFailed:
		return true
	default:
		return false
	}
}
