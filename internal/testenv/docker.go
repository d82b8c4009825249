package testenv

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"testing"

	"github.com/ory/dockertest/v3"
	"github.com/ory/dockertest/v3/docker"

	"github.com/tallymeter/tallymeter/internal/testenv/local"
)

// container is a server whose port is published at a fixed loopback address,
// which therefore survives a restart.
type container struct {
	addr  string
	t     testing.TB
	pool  *dockertest.Pool
	id    string
	ready func(context.Context) error
}

func runContainer(t testing.TB, options dockertest.RunOptions, port, addr string, ready func(context.Context) error) *container {
	t.Helper()
	pool, err := dockertest.NewPool("")
	must(t, "finding Docker", err)
	must(t, "reaching Docker", pool.Client.Ping())
	options.ExposedPorts = []string{port}
	options.PortBindings = map[docker.Port][]docker.PortBinding{
		docker.Port(port): {{HostIP: "127.0.0.1", HostPort: local.Port(addr)}},
	}
	// The image's other ports would be published on every interface.
	resource, err := pool.RunWithOptions(&options, func(host *docker.HostConfig) { host.PublishAllPorts = false })
	must(t, "running "+options.Repository, err)
	t.Cleanup(func() {
		if err := pool.Purge(resource); err != nil {
			t.Errorf("removing the %s container: %v", options.Repository, err)
		}
	})
	must(t, "waiting for "+options.Repository, local.Await(t.Context(), ready))
	return &container{addr: addr, t: t, pool: pool, id: resource.Container.ID, ready: ready}
}

func (c *container) Start() error {
	if err := c.pool.Client.StartContainer(c.id, nil); err != nil {
		return err
	}
	return local.Await(c.t.Context(), c.ready)
}

func (c *container) Kill() {
	must(c.t, "killing a container", c.pool.Client.KillContainer(docker.KillContainerOptions{ID: c.id}))
	_, err := c.pool.Client.WaitContainer(c.id)
	must(c.t, "waiting for a container's end", err)
}

func dockerKafka(t testing.TB) string {
	t.Helper()
	addr := FreeAddr(t)
	properties := local.KafkaProperties()
	properties["controller.quorum.voters"] = "1@localhost:9093"
	properties["listeners"] = "CLIENT://:9092,CONTROLLER://localhost:9093,DIRECT://localhost:9094"
	properties["advertised.listeners"] = fmt.Sprintf("CLIENT://%s,DIRECT://localhost:9094", addr)
	properties["listener.security.protocol.map"] = "CLIENT:PLAINTEXT,CONTROLLER:PLAINTEXT,DIRECT:PLAINTEXT"
	options := dockertest.RunOptions{Repository: "apache/kafka", Tag: "4.4.0"}
	for key, value := range properties {
		options.Env = append(options.Env, "KAFKA_"+strings.ToUpper(strings.ReplaceAll(key, ".", "_"))+"="+value)
	}
	runContainer(t, options, "9092/tcp", addr, func(ctx context.Context) error { return local.KafkaReady(ctx, addr) })
	return addr
}

func dockerRedis(t testing.TB, args []string) *container {
	t.Helper()
	addr := FreeAddr(t)
	options := dockertest.RunOptions{Repository: "redis", Tag: "8", Cmd: append([]string{"redis-server", "--save", ""}, args...)}
	return runContainer(t, options, "6379/tcp", addr, func(ctx context.Context) error { return local.RedisReady(ctx, addr) })
}

func dockerDatabase(t testing.TB, kind string) string {
	t.Helper()
	addr, password := FreeAddr(t), rand.Text()
	user, port := "root", "3306/tcp"
	options := dockertest.RunOptions{Repository: "mariadb", Tag: "11", Env: []string{"MARIADB_ROOT_PASSWORD=" + password}}
	if kind == "postgres" {
		user, port = "postgres", "5432/tcp"
		options = dockertest.RunOptions{Repository: "postgres", Tag: "17", Env: []string{"POSTGRES_PASSWORD=" + password}}
	}
	dsn := fmt.Sprintf("%s://%s:%s@%s/%s", kind, user, password, addr, kind)
	runContainer(t, options, port, addr, func(ctx context.Context) error { return local.ExecOnce(ctx, dsn, "SELECT 1") })
	return dsn
}
