package redisconn

import (
	"context"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

// servingNodes hides from the cluster client the nodes that serve nothing. CLUSTER SHARDS
// goes on listing a master that has been replaced, and a dead replica, so whatever is sent
// to every node (Check, SCRIPT LOAD) would fail until that machine came back.
type servingNodes struct{}

func (servingNodes) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		err := next(ctx, cmd)
		if reply, ok := cmd.(*redis.ClusterShardsCmd); ok && err == nil {
			shards := slices.DeleteFunc(reply.Val(), func(s redis.ClusterShard) bool { return len(s.Slots) == 0 })
			for i := range shards {
				shards[i].Nodes = slices.DeleteFunc(shards[i].Nodes, func(n redis.Node) bool {
					return n.Role != "master" && strings.HasPrefix(n.Health, "fail")
				})
			}
			reply.SetVal(shards)
		}
		return err
	}
}

func (servingNodes) DialHook(next redis.DialHook) redis.DialHook { return next }

func (servingNodes) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}
