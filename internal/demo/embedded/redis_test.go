package embedded_test

import (
	"errors"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/demo/embedded"
	"github.com/tallymeter/tallymeter/internal/testenv"
)

func TestKeysExpireWithTheClock(t *testing.T) {
	server, err := embedded.StartRedis()
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	client := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer func() { _ = client.Close() }()
	for key, life := range map[string]time.Duration{"brief": time.Millisecond, "lasting": time.Hour} {
		if err := client.Set(t.Context(), key, 1, life).Err(); err != nil {
			t.Fatal(err)
		}
	}
	testenv.Eventually(t, func() error {
		if server.Server.Exists("brief") {
			return errors.New("the key is still there")
		}
		return nil
	})
	if !server.Server.Exists("lasting") {
		t.Error("a key expired an hour early")
	}
}
