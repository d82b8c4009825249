package api

import (
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"strconv"

	"github.com/tallymeter/tallymeter/schema"
)

// recordIDs makes IDs for a post's records from its Idempotency-Key. The zero value makes none.
type recordIDs struct {
	prefix  string
	warning string // why the key is ignored, if it is
}

func newRecordIDs(r *http.Request, rules schema.Rules) recordIDs {
	key := r.Header.Get("Idempotency-Key")
	switch {
	case key == "":
		return recordIDs{}
	case rules.DedupeWindow == 0:
		return recordIDs{warning: "the Idempotency-Key was ignored, because usage.dedupe_window is 0: a repeat of this post would count again"}
	}
	// A header can be long and need not be UTF-8, and every record gets a copy.
	sum := sha256.Sum256([]byte(key))
	return recordIDs{prefix: hex.EncodeToString(sum[:16]) + ":"}
}

// at returns the ID for a place in the body, or "".
func (ids recordIDs) at(place int) string {
	if ids.prefix == "" {
		return ""
	}
	return ids.prefix + strconv.Itoa(place)
}
