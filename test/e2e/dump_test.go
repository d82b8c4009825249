package e2e

// A dump holds all that a Redis has, as one command a line. Its words are quoted as in Go, with
// tabs between them.

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

// dump gives the same text for the same data. It leaves out expiry times.
func dump(t *testing.T, client *redis.Client) string {
	t.Helper()
	ctx := t.Context()
	var text strings.Builder
	for _, key := range slices.Sorted(slices.Values(client.Keys(ctx, "*").Val())) {
		var command []string
		switch kind := client.Type(ctx, key).Val(); kind {
		case "string":
			command = []string{"SET", key, client.Get(ctx, key).Val()}
		case "list":
			command = append([]string{"RPUSH", key}, client.LRange(ctx, key, 0, -1).Val()...)
		case "set":
			command = append([]string{"SADD", key}, slices.Sorted(slices.Values(client.SMembers(ctx, key).Val()))...)
		case "hash":
			command = []string{"HSET", key}
			fields := client.HGetAll(ctx, key).Val()
			for _, field := range slices.Sorted(maps.Keys(fields)) {
				command = append(command, field, fields[field])
			}
		case "zset":
			command = []string{"ZADD", key}
			for _, z := range client.ZRangeWithScores(ctx, key, 0, -1).Val() {
				command = append(command, strconv.FormatFloat(z.Score, 'f', -1, 64), z.Member.(string))
			}
		case "none": // it has just expired
			continue
		default:
			t.Fatalf("cannot dump the key %q, whose type is %q", key, kind)
		}
		for i, word := range command {
			command[i] = strconv.Quote(word)
		}
		text.WriteString(strings.Join(command, "\t") + "\n")
	}
	return text.String()
}

// restore replaces all that Redis has with a dump, in one step.
func restore(t *testing.T, client *redis.Client, text string) {
	t.Helper()
	ctx, p := t.Context(), client.TxPipeline()
	p.FlushAll(ctx)
	for line := range strings.Lines(text) {
		var command []any
		for quoted := range strings.SplitSeq(strings.TrimSpace(line), "\t") {
			word, err := strconv.Unquote(quoted)
			noError(t, err)
			command = append(command, word)
		}
		p.Do(ctx, command...)
	}
	_, err := p.Exec(ctx)
	noError(t, err)
}
