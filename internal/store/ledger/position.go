package ledger

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Position is a shard's place in a partition, as its ledger stores it.
type Position struct {
	// Log is the topic's ID, or "" for a shard that has no position.
	Log string
	// Epoch is the leader epoch of the last applied batch, or -1. After a
	// truncation an offset can recur, but not under the same epoch.
	Epoch int32
	// Offset is the next one to apply.
	Offset int64
	// Origin is the offset at which the app began to read this log. Records that
	// were gone by then are no loss.
	Origin int64
}

// String is the stored form.
func (p Position) String() string {
	return p.Log + " " + strconv.Itoa(int(p.Epoch)) + " " + strconv.FormatInt(p.Offset, 10) + " " + strconv.FormatInt(p.Origin, 10)
}

// TopicOf returns the topic in a partition's source, which is TOPIC/N.
func TopicOf(source string) string {
	topic, _, _ := strings.Cut(source, "/")
	return topic
}

// ParsePositions reads a partition's position in each shard.
func ParsePositions(stored []string) ([]Position, error) {
	positions := make([]Position, len(stored))
	for shard, text := range stored {
		if shard > 0 && text == stored[shard-1] {
			positions[shard] = positions[shard-1]
		} else if text != "" {
			var err error
			if positions[shard], err = parsePosition(text); err != nil {
				return nil, fmt.Errorf("shard %d's ledger holds %q, which is no position: %w", shard, text, err)
			}
		}
	}
	return positions, nil
}

func parsePosition(text string) (Position, error) {
	fields := strings.Fields(text)
	if len(fields) != 4 {
		return Position{}, errors.New("it should have four parts")
	}
	epoch, epochErr := strconv.ParseInt(fields[1], 10, 32)
	offset, offsetErr := strconv.ParseInt(fields[2], 10, 64)
	origin, originErr := strconv.ParseInt(fields[3], 10, 64)
	return Position{Log: fields[0], Epoch: int32(epoch), Offset: offset, Origin: origin}, cmp.Or(epochErr, offsetErr, originErr)
}
