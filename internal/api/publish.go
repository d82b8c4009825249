package api

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tallymeter/tallymeter/schema"
)

const (
	// maxPosts bounds the memory of bodies. Posts have their own gate, so that
	// queries cannot keep records out.
	maxPosts = 8
	// publishRecords are handed to Kafka at a time. A body can hold over a million.
	publishRecords = 20_000
	// maxValueBytes leaves room for a key and a batch's header in Kafka's default limit.
	maxValueBytes = schema.MaxRecordBytes - 1024
)

// postedRecords visits the checked records of a body, in the same way at each call. One of
// visit's arguments is nil. It stops at the first error, and says where in the body that is.
type postedRecords func(visit func(*schema.Reading, *schema.Usage) error) (postRemarks, error)

// postRemarks is what there is to say about a body that has no fault.
type postRemarks struct {
	Filtered int    `json:"filtered,omitempty"`
	Blank    int    `json:"blank,omitempty"`
	Warning  string `json:"warning,omitempty"`
}

type acceptedReply struct {
	Accepted int `json:"accepted"`
	postRemarks
}

func (s *server) publishRoutes() error {
	idle, err := newDecoders(s.Rules, maxPosts)
	if err != nil {
		return err
	}
	posts := newGate(maxPosts)
	post := func(section string, topics []string, inputs map[string]schema.Input) {
		// What is written has the documented format, which an input's topic does not take.
		own := slices.IndexFunc(topics, func(topic string) bool { return s.Rules.MappingOf(topic) == nil })
		s.route("POST /v1/"+section, posts.around(func(c *call) error {
			if own < 0 || s.Publisher == nil {
				return &failure{http.StatusBadRequest, "disabled", section + ".topics is empty, so there is nowhere to write"}
			}
			mapping := c.mapping(section, inputs)
			if err := c.done(); err != nil {
				return err
			}
			body, err := c.body()
			if err != nil {
				return err
			}
			d := <-idle
			defer func() { idle <- d }()
			// The consumer checks a record against its Kafka timestamp. That is set to the time used
			// here, so the consumer accepts what we accept.
			now := s.Now()
			records := s.csvRecords(c, section == "usage", body, mapping, now)
			if records == nil {
				if records, err = d.jsonRecords(section == "usage", body, mapping, now.UnixMilli()); err != nil {
					return err
				}
			}
			var ids recordIDs
			if section == "usage" {
				ids = newRecordIDs(c.r, s.Rules)
			}
			return s.publish(c, topics[own], records, ids, now)
		}))
	}
	post("usage", s.UsageTopics, s.Rules.UsageInputs)
	post("readings", s.ReadingTopics, s.Rules.ReadingInputs)
	return nil
}

// mapping returns the mapping that the parameter input names, or nil if there is no such parameter.
func (p *params) mapping(section string, inputs map[string]schema.Input) *schema.Mapping {
	if !p.has("input") {
		return nil
	}
	p.list("event") // ChirpStack adds this to every URL that it posts to.
	name := p.text("input")
	input, found := inputs[name]
	if !found {
		names := strings.Join(slices.Sorted(maps.Keys(inputs)), ", ")
		p.refuse("input: %.80q is not in %s.inputs, which has %s", name, section, cmp.Or(names, "none"))
	}
	return &input.Mapping
}

// encodeRecord returns a reading or a usage record as Kafka is to have it. That is protobuf with
// the time filled in, so no setting can change how it is read. id is for a usage record that has
// none, and may be empty.
func encodeRecord(r *schema.Reading, u *schema.Usage, id string) (key, value []byte, err error) {
	if r != nil {
		message := r.Message()
		key = schema.SeriesKey(message.Site, message.Meter, message.Address)
		value, err = schema.Marshal(message)
	} else {
		event := u.Event()
		event.Id = cmp.Or(event.Id, id)
		if len(u.Gauges) > 0 {
			key = []byte(event.Category) // one partition, where the later of two gauges of one time wins
		}
		value, err = schema.Marshal(event)
	}
	if err == nil && len(value) > maxValueBytes {
		err = fmt.Errorf("%s: the record takes %d bytes in Kafka, and the limit is %d", schema.ReasonTooLarge, len(value), maxValueBytes)
	}
	return key, value, err
}

// publish checks all the records, and then writes them.
func (s *server) publish(c *call, topic string, records postedRecords, ids recordIDs, now time.Time) error {
	total := 0
	remarks, err := records(func(r *schema.Reading, u *schema.Usage) error {
		_, _, err := encodeRecord(r, u, ids.at(total))
		total++
		return err
	})
	if err != nil {
		return &failure{http.StatusBadRequest, "bad_record", err.Error() + "; nothing was written"}
	}

	// A client that leaves from here on does not cut its batch short.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(c.ctx), c.timeout)
	defer cancel()
	var batch []*kgo.Record
	var failed error
	written := 0
	_, err = records(func(r *schema.Reading, u *schema.Usage) error {
		key, value, err := encodeRecord(r, u, ids.at(written+len(batch)))
		batch = append(batch, &kgo.Record{Topic: topic, Key: key, Value: value, Timestamp: now})
		if err != nil || (len(batch) < publishRecords && written+len(batch) < total) {
			return err
		}
		if failed = s.Publisher.Publish(ctx, batch); failed == nil {
			written, batch = written+len(batch), nil
		}
		return failed
	})
	if failed != nil {
		return &failure{http.StatusServiceUnavailable, "unavailable", fmt.Sprintf(
			"Kafka confirmed the first %d of %d records for topic %q, and may have some of the others: %v", written, total, topic, failed)}
	}
	if err != nil {
		return err
	}
	remarks.Warning = cmp.Or(remarks.Warning, ids.warning) // the first is about readings, and the second about uses
	return c.jsonStatus(http.StatusAccepted, acceptedReply{total, remarks})
}
