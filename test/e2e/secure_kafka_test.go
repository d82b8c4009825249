package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tallymeter/tallymeter/internal/app"
	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/internal/testenv/apptest"
	"github.com/tallymeter/tallymeter/internal/testenv/local"
)

// securedKafka is one broker with a listener of each kind, and ACLs. A client
// with neither a login nor a certificate may do anything, as may the user
// "limited", who is there to be given a quota. The broker creates topics on
// demand, and its logins last for loginLifetime.
type securedKafka struct {
	*testenv.KafkaServer
	authority *certificate
	listeners map[string]local.Listener
}

const loginLifetime = 3 * time.Second

func startSecuredKafka(t *testing.T) *securedKafka {
	k := &securedKafka{authority: newCertificate(t, "authority", nil), listeners: map[string]local.Listener{}}
	for name, protocol := range map[string]string{"TLS": "SSL", "MUTUAL": "SSL", "LOGIN": "SASL_PLAINTEXT", "BOTH": "SASL_SSL"} {
		k.listeners[name] = local.Listener{Addr: testenv.FreeAddr(t), Protocol: protocol}
	}
	const (
		plain = `org.apache.kafka.common.security.plain.PlainLoginModule required user_writer="` + rightPassword + `" user_limited="` + rightPassword + `";`
		scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
	)
	server := newCertificate(t, "broker", k.authority)
	k.KafkaServer = testenv.PrivateKafka(t, local.KafkaConfig{
		Listeners: k.listeners,
		Properties: map[string]string{
			"authorizer.class.name":                             "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
			"super.users":                                       "User:ANONYMOUS;User:limited",
			"auto.create.topics.enable":                         "true",
			"connections.max.reauth.ms":                         fmt.Sprint(loginLifetime.Milliseconds()),
			"quota.window.num":                                  "4",
			"ssl.keystore.type":                                 "PEM",
			"ssl.keystore.key":                                  fileText(t, server.keyFile),
			"ssl.keystore.certificate.chain":                    fileText(t, server.file),
			"ssl.truststore.type":                               "PEM",
			"ssl.truststore.certificates":                       fileText(t, k.authority.file),
			"ssl.principal.mapping.rules":                       "RULE:^CN=(.*)$/$1/,DEFAULT",
			"listener.name.mutual.ssl.client.auth":              "required",
			"listener.name.login.sasl.enabled.mechanisms":       "PLAIN",
			"listener.name.login.plain.sasl.jaas.config":        plain,
			"listener.name.both.sasl.enabled.mechanisms":        "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
			"listener.name.both.plain.sasl.jaas.config":         plain,
			"listener.name.both.scram-sha-256.sasl.jaas.config": scram,
			"listener.name.both.scram-sha-512.sasl.jaas.config": scram,
		},
		FormatArgs: []string{
			"--add-scram", "SCRAM-SHA-256=[name=writer,password=" + rightPassword + "]",
			"--add-scram", "SCRAM-SHA-512=[name=writer,password=" + rightPassword + "]",
		},
	})
	return k
}

// stack returns an app on one listener, with topics and a group of its own.
func (k *securedKafka) stack(t *testing.T, listener string, settings ...[]string) *apptest.Stack {
	s := apptest.NewOn(t, k.KafkaServer)
	s.Set("redis.addrs="+testenv.Redis(t).Addr, "kafka.dead_letter_topic="+k.CreateTopic(t, 1))
	if listener != "" {
		s.Set("kafka.brokers=" + k.listeners[listener].Addr)
	}
	s.Set(slices.Concat(settings...)...)
	return s
}

// grant is one ACL of the user "writer".
type grant struct {
	operation kmsg.ACLOperation
	kind      kmsg.ACLResourceType
	name      string
}

// leastGrants are the consumer's in docs/security.md, the topics first.
func leastGrants(s *apptest.Stack) []grant {
	return []grant{
		{kmsg.ACLOperationRead, kmsg.ACLResourceTypeTopic, s.Usage},
		{kmsg.ACLOperationRead, kmsg.ACLResourceTypeTopic, s.Readings},
		{kmsg.ACLOperationRead, kmsg.ACLResourceTypeGroup, s.Settings["app"]},
		{kmsg.ACLOperationWrite, kmsg.ACLResourceTypeTopic, s.Settings["kafka.dead_letter_topic"]},
	}
}

// allow returns once the broker knows the grants.
func (k *securedKafka) allow(t *testing.T, grants ...grant) {
	t.Helper()
	admin := k.Client(t)
	for _, g := range grants {
		create := kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{{
			Principal: "User:writer", Host: "*", PermissionType: kmsg.ACLPermissionTypeAllow, Operation: g.operation,
			ResourceType: g.kind, ResourceName: g.name, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		}}}
		reply, err := create.RequestWith(t.Context(), admin)
		noError(t, err)
		noError(t, kerr.ErrorForCode(reply.Results[0].ErrorCode))
		describe := kmsg.DescribeACLsRequest{
			PermissionType: kmsg.ACLPermissionTypeAllow, Operation: g.operation,
			ResourceType: g.kind, ResourceName: &g.name, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		}
		testenv.Eventually(t, func() error {
			reply, err := describe.RequestWith(t.Context(), admin)
			if err == nil && len(reply.Resources) == 0 {
				return fmt.Errorf("%v is not listed", g)
			}
			return err
		})
	}
}

func saslLogin(mechanism, password string) []string {
	return []string{"kafka.sasl.mechanism=" + mechanism, "kafka.sasl.username=writer", "kafka.sasl.password=" + password}
}

func TestSecuredKafka(t *testing.T) {
	t.Parallel()
	testenv.RequireReal(t)
	k := startSecuredKafka(t)
	trust, client := k.authority.trusted("kafka"), newCertificate(t, "writer", k.authority).presented("kafka")
	// The impostor must have the authority's name, or the client would not even offer its
	// certificate.
	impostor, plain := newCertificate(t, "authority", nil), saslLogin("plain", rightPassword)

	for name, way := range map[string]struct {
		listener string
		settings [][]string
	}{
		"TLS":            {"TLS", [][]string{trust}},
		"mutual TLS":     {"MUTUAL", [][]string{trust, client}},
		"PLAIN":          {"LOGIN", [][]string{plain}},
		"PLAIN over TLS": {"BOTH", [][]string{trust, plain}},
		"SCRAM-SHA-256":  {"BOTH", [][]string{trust, saslLogin("scram-sha-256", rightPassword)}},
		"SCRAM-SHA-512":  {"BOTH", [][]string{trust, saslLogin("scram-sha-512", rightPassword)}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := k.stack(t, way.listener, way.settings...)
			k.allow(t, leastGrants(s)...)
			expectCheckPasses(t, s)
			s.Send(s.Usage, 0, `{"key":"a"}`, `not json`)
			s.Send(s.Readings, 0, `{"site":"S","time":"2024-01-01","value":7}`)
			c := s.Start()
			c.Await("/v1/readings", "series.0.points.0.value", "7")
			c.AwaitMetric(1, "tallymeter_dead_letters_total")
			k.allow(t, grant{kmsg.ACLOperationWrite, kmsg.ACLResourceTypeTopic, s.Usage})
			expectPost(t, c, "/v1/usage", `{"key":"a"}`, 202)
			c.CatchUp()
			c.Expect("/v1/usage/config/totals", "total", "2")
			expectNoPassword(t, c)
		})
	}

	const badLogin, badHandshake = "user name and password in kafka.sasl", "TLS handshake with Kafka failed"
	for name, fault := range map[string]struct {
		listener, cause string
		settings        [][]string
	}{
		"wrong PLAIN password":      {"LOGIN", badLogin, [][]string{saslLogin("plain", wrongPassword)}},
		"wrong SCRAM password":      {"BOTH", badLogin, [][]string{trust, saslLogin("scram-sha-512", wrongPassword)}},
		"mechanism not offered":     {"LOGIN", "does not offer this kafka.sasl.mechanism", [][]string{saslLogin("scram-sha-256", rightPassword)}},
		"no login":                  {"LOGIN", "probably wants a login", nil},
		"needless login":            {"", "takes no SASL login", [][]string{plain}},
		"no TLS":                    {"TLS", "speaks TLS: set kafka.tls.enabled", nil},
		"a login but no TLS":        {"BOTH", "speaks TLS: set kafka.tls.enabled", [][]string{plain}},
		"needless TLS":              {"", "does not speak TLS", [][]string{trust}},
		"unknown authority":         {"TLS", badHandshake, [][]string{impostor.trusted("kafka")}},
		"no client certificate":     {"MUTUAL", badHandshake, [][]string{trust}},
		"forged client certificate": {"MUTUAL", badHandshake, [][]string{trust, newCertificate(t, "writer", impostor).presented("kafka")}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			expectRefusal(t, k.stack(t, fault.listener, fault.settings...), fault.cause, "", "--check", "--api-only")
		})
	}

	for i := range 4 {
		t.Run(fmt.Sprint("without grant ", i), func(t *testing.T) {
			t.Parallel()
			s := k.stack(t, "LOGIN", plain)
			grants := leastGrants(s)
			missing := grants[i]
			grants[i].operation = kmsg.ACLOperationDescribe // enough to see it, and no more
			k.allow(t, grants...)
			cause := fmt.Sprintf("lacks the permission %s on %s %s", missing.operation, strings.ToLower(missing.kind.String()), missing.name)
			expectRefusal(t, s, cause, "", "--check")
		})
	}

	t.Run("a deleted topic stays deleted", k.testDeletedTopicStaysDeleted)
	t.Run("a quota is waited out and named", k.testQuotaIsWaitedOutAndNamed)
	t.Run("logins that expire disturb nothing", k.testExpiringLoginsDisturbNothing)

	t.Run("api-only reads the topics and no more", func(t *testing.T) {
		t.Parallel()
		s := k.stack(t, "LOGIN", plain)
		expectRefusal(t, s, "lacks the permission READ on topic", "--api-only")
		k.allow(t, leastGrants(s)[:2]...)
		noError(t, app.Consumer{Config: s.Config(), APIOnly: true}.Check(t.Context(), t.Output()))
		s.Send(s.Usage, 0, `{"key":"a"}`)
		c := s.StartAPI()
		c.Await("/v1/status", "lag", "1")
		expectPost(t, c, "/v1/usage", `{"key":"a"}`, 503)
	})

	t.Run("a permission that is taken away is logged", func(t *testing.T) {
		t.Parallel()
		s := k.stack(t, "LOGIN", plain)
		k.allow(t, leastGrants(s)...)
		c := s.Start()
		c.AwaitLog("joined the group")
		revoke := kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{{
			PermissionType: kmsg.ACLPermissionTypeAny, Operation: kmsg.ACLOperationAny,
			ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: &s.Usage, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		}}}
		_, err := revoke.RequestWith(t.Context(), k.Client(t))
		noError(t, err)
		c.AwaitLog("ACLs lack a permission")
		s.Send(s.Usage, 0, `{"key":"a"}`)
		k.allow(t, leastGrants(s)[0])
		c.Await("/v1/usage/config/totals", "total", "1")
	})
}

// The embedded broker refuses a password by hanging up, which is also what a dying one does.
func TestAHangUpDuringALoginIsARefusalOnlyIfItLasts(t *testing.T) {
	t.Parallel()
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "uses"),
		kfake.EnableSASL(), kfake.Superuser("PLAIN", "writer", rightPassword))
	noError(t, err)
	t.Cleanup(broker.Close)
	s := apptest.New(t, "kafka.brokers="+broker.ListenAddrs()[0], "usage.topics=uses", "readings.topics=")
	s.Set(saslLogin("plain", wrongPassword)...)
	expectRefusal(t, s, "user name and password in kafka.sasl", "", "--check")

	// The broker hangs up three times: on the transport's own poll, on the request, and on the
	// probe for the cause. Together they are one failed attempt.
	var logins atomic.Int32
	broker.ControlKey(int16(kmsg.SASLAuthenticate), func(kmsg.Request) (kmsg.Response, error, bool) {
		broker.KeepControl()
		return nil, fmt.Errorf("dying"), logins.Add(1) <= 3
	})
	s.Set(saslLogin("plain", rightPassword)...)
	s.StartProcess().AwaitLog("joined the group")
}
