package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tallymeter/tallymeter/schema"
)

const (
	maxBodyBytes = 16 << 20
	// maxPosts bounds the memory of bodies. Posts have their own gate, so that
	// queries cannot keep records out.
	maxPosts = 8
	// publishRecords are handed to Kafka at a time. A body can hold over a million.
	publishRecords = 20_000
	// maxValueBytes leaves room for a key and a batch's header in Kafka's default limit.
	maxValueBytes = schema.MaxRecordBytes - 1024
)

// encoder checks a JSON record and returns it as Kafka is to have it. That is
// protobuf with the time filled in, so no setting can change how it is read.
// id is for a usage record that has none, and may be empty.
type encoder func(d *decoders, record []byte, id string, now int64) (key, value []byte, err error)

func (s *server) publishRoutes() error {
	idle, err := newDecoders(s.Rules, maxPosts)
	if err != nil {
		return err
	}
	posts := newGate(maxPosts)
	post := func(section string, topics []string, encode encoder) {
		s.route("POST /v1/"+section, posts.around(func(c *call) error {
			if len(topics) == 0 || s.Publisher == nil {
				return &failure{http.StatusBadRequest, "disabled", section + ".topics is empty, so there is nowhere to write"}
			}
			d := <-idle
			defer func() { idle <- d }()
			var ids recordIDs
			if section == "usage" {
				ids = newRecordIDs(c.r, s.Rules)
			}
			return s.publish(c, topics[0], d, encode, ids)
		}))
	}
	post("usage", s.UsageTopics, encodeUsage)
	post("readings", s.ReadingTopics, encodeReading)
	return nil
}

func encodeUsage(d *decoders, record []byte, id string, now int64) (key, value []byte, err error) {
	u, err := d.choose(record, d.rules.UsageFields).Usage(record, now, now)
	if err != nil {
		return nil, nil, err
	}
	event := u.Event()
	event.Id = cmp.Or(event.Id, id)
	if len(u.Gauges) > 0 {
		key = []byte(event.Category) // one partition, where the later of two gauges of one time wins
	}
	value, err = schema.Marshal(event)
	return key, value, err
}

func encodeReading(d *decoders, record []byte, _ string, now int64) (key, value []byte, err error) {
	r, err := d.choose(record, d.rules.ReadingFields).Reading(record, now, now)
	if err != nil {
		return nil, nil, err
	}
	message := r.Message()
	value, err = schema.Marshal(message)
	return schema.SeriesKey(message.Site, message.Meter, message.Address), value, err
}

func (s *server) publish(c *call, topic string, d *decoders, encode encoder, ids recordIDs) error {
	if err := c.done(); err != nil {
		return err
	}
	body, err := c.body()
	if err != nil {
		return err
	}
	// The consumer checks a record against its Kafka timestamp. That is set to the time used
	// here, so the consumer accepts what we accept.
	now, checked := s.Now(), 0
	total, err := eachRecord(body, func(record []byte) error {
		_, value, err := encode(d, record, ids.at(checked), now.UnixMilli())
		checked++
		if err == nil && len(value) > maxValueBytes {
			return fmt.Errorf("%s: the record takes %d bytes in Kafka, and the limit is %d", schema.ReasonTooLarge, len(value), maxValueBytes)
		}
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
	_, err = eachRecord(body, func(record []byte) error {
		key, value, err := encode(d, record, ids.at(written+len(batch)), now.UnixMilli())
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
	return c.jsonStatus(http.StatusAccepted, acceptedReply{total, ids.warning})
}

type acceptedReply struct {
	Accepted int    `json:"accepted"`
	Warning  string `json:"warning,omitempty"`
}

var errBodyTooLarge = &failure{http.StatusRequestEntityTooLarge, "too_large", "the body is over 16 MiB: send it in parts"}

func (c *call) body() ([]byte, error) {
	if c.r.ContentLength > maxBodyBytes {
		return nil, errBodyTooLarge
	}
	// This fails only for a writer without a connection, which cannot stall.
	_ = http.NewResponseController(c.w).SetReadDeadline(time.Now().Add(c.timeout))
	body, err := io.ReadAll(http.MaxBytesReader(c.w, c.r.Body, maxBodyBytes))
	switch _, tooLarge := errors.AsType[*http.MaxBytesError](err); {
	case tooLarge:
		return nil, errBodyTooLarge
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, &failure{http.StatusBadRequest, "bad_body", "the body did not arrive within http.query_timeout"}
	case err != nil:
		return nil, &failure{http.StatusBadRequest, "bad_body", "the body cannot be read: " + err.Error()}
	}
	return body, nil
}
