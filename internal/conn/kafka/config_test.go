package kafka

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tallymeter/tallymeter/internal/config/setting"
)

// connectThreeWays returns the outcome through the dialer, the transport and franz-go.
func connectThreeWays(t *testing.T, c Config) map[string]error {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	outcomes := map[string]error{}

	dialer, err := c.Dialer()
	must(err)
	conn, err := dialer.DialContext(ctx, "tcp", c.Brokers[0])
	if err == nil {
		_, err = conn.Brokers()
		must(conn.Close())
	}
	outcomes["dialer"] = err

	transport, err := c.Transport()
	must(err)
	defer transport.CloseIdleConnections()
	_, outcomes["transport"] = (&kafkago.Client{Addr: kafkago.TCP(c.Brokers...), Transport: transport}).Metadata(ctx, &kafkago.MetadataRequest{})

	options, err := c.ClientOptions()
	must(err)
	client, err := kgo.NewClient(options...)
	must(err)
	defer client.Close()
	outcomes["franz-go"] = client.Ping(ctx)
	return outcomes
}

func TestConfigReachesASecuredBroker(t *testing.T) {
	donor := httptest.NewTLSServer(nil) // for its certificate, which names loopback
	donor.Close()
	ca := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		t.Run(mechanism, func(t *testing.T) {
			broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.EnableSASL(), kfake.Superuser(mechanism, "app", "right"),
				kfake.TLS(&tls.Config{Certificates: donor.TLS.Certificates}))
			if err != nil {
				t.Fatal(err)
			}
			defer broker.Close()
			good := Config{Brokers: broker.ListenAddrs(), TLS: setting.TLS{Enabled: true, CAFile: ca}, SASL: SASL{mechanism, "app", "right"}}
			for way, err := range connectThreeWays(t, good) {
				if err != nil {
					t.Errorf("%s: %v", way, err)
				}
			}
			password, untrusted := good, good
			password.SASL.Password, untrusted.TLS.CAFile = "wrong", ""
			client, err := Open(password, nil)
			if err != nil {
				t.Fatal(err)
			}
			defer client.Close()
			if err := client.CheckCluster(t.Context()); !Refused(err) {
				t.Errorf("a broker that hangs up on a wrong password: %v is not a refusal", err)
			}
			// Kafka itself answers before it hangs up.
			broker.ControlKey(int16(kmsg.SASLAuthenticate), func(request kmsg.Request) (kmsg.Response, error, bool) {
				broker.KeepControl()
				reply := request.ResponseKind().(*kmsg.SASLAuthenticateResponse)
				reply.ErrorCode = kerr.SaslAuthenticationFailed.Code
				return reply, nil, true
			})
			for name, c := range map[string]Config{"password": password, "certificate": untrusted} {
				for way, err := range connectThreeWays(t, c) {
					if !Refused(err) {
						t.Errorf("wrong %s by %s: %v is not a refusal", name, way, err)
					}
				}
			}
		})
	}
}

func TestRefusedIsNotAnOutage(t *testing.T) {
	for _, err := range []error{kafkago.GroupAuthorizationFailed, kerr.TopicAuthorizationFailed, kerr.UnsupportedSaslMechanism} {
		if !Refused(fmt.Errorf("join: %w", err)) {
			t.Errorf("%v is a refusal", err)
		}
	}
	for _, err := range []error{nil, io.EOF, context.DeadlineExceeded, kafkago.LeaderNotAvailable, kerr.NotLeaderForPartition} {
		if Refused(err) {
			t.Errorf("%v is no refusal", err)
		}
	}
}

func TestConfigHidesAPasswordThatSCRAMForbids(t *testing.T) {
	c := DefaultConfig()
	c.SASL = SASL{"scram-sha-256", "app", "hunter2\n"}
	if err := c.Validate(); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}
