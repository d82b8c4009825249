package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/tidwall/gjson"

	"github.com/tallymeter/tallymeter/internal/testenv/local"
)

// bucketKeys returns the keys of a node's buckets that have a type. A block is a string.
func bucketKeys(ctx context.Context, node *local.Redis, keyType string) (keys []string, err error) {
	client := redis.NewClient(&redis.Options{Addr: node.Addr})
	defer func() { _ = client.Close() }()
	for cursor := uint64(0); ; {
		var page []string
		page, cursor, err = client.ScanType(ctx, cursor, "*#[rw]:*", 10_000, keyType).Result()
		keys = append(keys, page...)
		if err != nil || cursor == 0 {
			return keys, err
		}
	}
}

// countLostSeals counts the blocks that a master has and its replica lacks, just before a failover.
func (w *world) countLostSeals(ctx context.Context, pair local.Pair) {
	held, masterErr := bucketKeys(ctx, pair.Master, "string")
	copied, replicaErr := bucketKeys(ctx, pair.Replica, "string")
	if masterErr == nil && replicaErr == nil {
		slices.Sort(copied)
		lost := slices.DeleteFunc(held, func(key string) bool {
			_, found := slices.BinarySearch(copied, key)
			return found
		})
		w.report.effects.add("sealed buckets that failovers took back", int64(len(lost)))
	}
}

// judgeSealed waits until sealing has finished. Then no bucket whose time has passed may have
// a list, and the readings must still be right.
func (w *world) judgeSealed(ctx context.Context) error {
	c := w.consumers[0]
	if err := c.await(ctx, func(ctx context.Context) error {
		status, err := c.get(ctx, "/v1/status")
		if err == nil && (!gjson.Get(status, "sealed").Bool() || gjson.Get(status, "format").Int() != 2) {
			err = fmt.Errorf("not sealed in format 2: %s", status)
		}
		return err
	}); err != nil {
		return err
	}
	if err := w.checkNoListRemains(ctx); err != nil {
		return err
	}
	model := w.model.facts()
	for _, q := range w.questions() {
		if q.topic != w.topics.readings {
			continue
		}
		if _, err := w.judgeAnswer(ctx, c, q, model, harm{}); err != nil {
			return err
		}
	}
	return nil
}

func (w *world) checkNoListRemains(ctx context.Context) error {
	pairs, err := w.cluster.Pairs("any key")
	if err != nil {
		return err
	}
	year, month, day := w.data.day(0).Date()
	latestBucket := time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Unix() / (24 * 60 * 60) / bucketDays
	sealed := 0
	for _, pair := range pairs {
		lists, listsErr := bucketKeys(ctx, pair.Master, "list")
		blocks, blocksErr := bucketKeys(ctx, pair.Master, "string")
		if err := errors.Join(listsErr, blocksErr); err != nil {
			return err
		}
		sealed += len(blocks)
		for _, key := range lists {
			if bucket, _ := strconv.ParseInt(key[strings.LastIndexByte(key, ':')+1:], 10, 64); bucket < latestBucket {
				w.report.violate(w.name, "a list of the past, though the status says sealed", strconv.Quote(key))
			}
		}
	}
	if sealed == 0 {
		return errors.New("no bucket was sealed, so the storm proved nothing about blocks")
	}
	w.report.compared.add("sealed buckets after the storm", int64(sealed))
	return nil
}
