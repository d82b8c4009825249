package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"net/http"
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tallymeter/tallymeter/internal/testenv/apptest"
	"github.com/tallymeter/tallymeter/schema"
)

// members returns the members of a JSON object: n names, each with value.
func members(n int, value string) string {
	list := make([]string, n)
	for i := range list {
		list[i] = `"` + strconv.FormatInt(int64(i), 36) + `":` + value
	}
	return strings.Join(list, ",")
}

// produceGzipBomb writes one gzip batch of small size whose records, of 1 MiB each,
// inflate to the given number of GiB.
func produceGzipBomb(t *testing.T, s *apptest.Stack, gibibytes int32) (records int32) {
	t.Helper()
	// A gzip stream may be many members, so the zeros are compressed only once.
	var stream bytes.Buffer
	w := gzip.NewWriter(&stream)
	member := func(data []byte) {
		w.Reset(&stream)
		_, _ = w.Write(data)
		_ = w.Close()
	}
	const valueBytes = 1 << 20
	member(make([]byte, valueBytes+1)) // the value, then a count of no headers
	zeros := bytes.Clone(stream.Bytes())
	stream.Reset()
	records = gibibytes << 10
	for i := range int64(records) {
		head := binary.AppendVarint(binary.AppendVarint(binary.AppendVarint([]byte{0, 0}, i), -1), valueBytes)
		member(append(binary.AppendVarint(nil, int64(len(head)+valueBytes+1)), head...))
		stream.Write(zeros)
	}
	now := time.Now().UnixMilli()
	batch := (&kmsg.RecordBatch{
		Length: int32(49 + stream.Len()), Magic: 2, Attributes: int16(kgo.CodecGzip), LastOffsetDelta: records - 1,
		FirstTimestamp: now, MaxTimestamp: now, PartitionLeaderEpoch: -1, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		NumRecords: records, Records: stream.Bytes(),
	}).AppendTo(nil)
	binary.BigEndian.PutUint32(batch[17:], crc32.Checksum(batch[21:], crc32.MakeTable(crc32.Castagnoli)))

	client := s.Kafka.Client(t)
	metadata := kmsg.NewPtrMetadataRequest()
	metadata.Topics = []kmsg.MetadataRequestTopic{{Topic: &s.Usage}}
	topics, err := metadata.RequestWith(t.Context(), client)
	if err != nil {
		t.Fatal(err)
	}
	req := kmsg.NewPtrProduceRequest()
	req.Acks, req.TimeoutMillis = -1, 60_000
	req.Topics = []kmsg.ProduceRequestTopic{{
		Topic: s.Usage, TopicID: topics.Topics[0].TopicID, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch}},
	}}
	reply, err := req.RequestWith(t.Context(), s.Kafka.Client(t, kgo.ProduceRequestTimeout(2*time.Minute)))
	if err == nil {
		err = kerr.ErrorForCode(reply.Topics[0].Partitions[0].ErrorCode)
	}
	if err != nil {
		t.Fatal(err)
	}
	return records
}

func TestInputAtTenTimesEachLimitIsRefused(t *testing.T) {
	t.Parallel()
	s := apptest.New(t)
	s.Usage, s.Readings = s.Kafka.CreateTopic(t, 1, "max.message.bytes=20000000"), s.Kafka.CreateTopic(t, 1)
	s.Set("usage.topics="+s.Usage, "readings.topics="+s.Readings)
	long := func(n int) string { return strings.Repeat("x", 10*n) }
	const series = `{"time":"2024-01-01","site":"s",`
	bad := map[string][]string{
		s.Usage: {
			`{"key":"a","note":"` + long(schema.MaxRecordBytes) + `"}`,
			`{"counts":{` + members(10*schema.MaxKeys, "1") + `}}`,
			`{"key":"a","note":` + strings.Repeat("[", 320) + strings.Repeat("]", 320) + `}`,
			`{"key":"a","category":"` + long(64) + `"}`,
			`{"key":"` + long(schema.MaxKeyBytes) + `"}`,
			`{"key":"a","count":10000000000000}`,
		},
		s.Readings: {
			`{"time":"2024-01-01","value":1,"site":"` + long(schema.MaxIdentifierBytes) + `"}`,
			series + `"value":` + strings.Repeat("7", 380) + `}`,
			series + `"value":1e380}`,
			series + `"values":{` + members(10*schema.MaxValues, "1") + `}}`,
			series + `"attributes":{` + members(10*schema.MaxAttributes, `"x"`) + `}}`,
			series + `"attributes":{"a":"` + long(schema.MaxAttributeBytes) + `"}}`,
		},
	}
	for topic, records := range bad {
		produce(t, s.Kafka.Client(t, kgo.ProducerBatchMaxBytes(19_000_000)), topic, records...)
	}
	skipped := produceGzipBomb(t, s, 2)
	s.Send(s.Usage, 0, uses(1, 1)...)
	s.Send(s.Readings, 0, series+`"value":1}`)

	c := s.StartProcess()
	awaitUsesPerKey(c, 1, 1)
	c.Expect("/v1/readings", "series.#.points.#.value", "[[1]]")
	// The count and the two values are bad values. The rest are lengths and sizes.
	c.Expect(status, "rejected.[too_large,bad_value]", fmt.Sprintf("[%d,3]", 9+skipped))
	c.Expect("/v1/rejects", `rejects.#(message%"*inflates to more than 64 MiB*").reason`, `"too_large"`)

	for topic, path := range map[string]string{s.Usage: "/v1/usage", s.Readings: "/v1/readings"} {
		for _, record := range bad[topic] {
			if code, reply, err := c.Do(http.MethodPost, path, record); code != http.StatusBadRequest {
				t.Errorf("POST %.40s: %d %.200s %v", record, code, reply, err)
			}
		}
	}
	// Like curl with a large body, ask before sending it.
	req, _ := http.NewRequest(http.MethodPost, c.URL+"/v1/usage", strings.NewReader(strings.Repeat(`{"key":"k0"}`+"\n", (160<<20)/13)))
	req.Header.Set("Expect", "100-continue")
	reply, err := (&http.Transport{ExpectContinueTimeout: time.Minute}).RoundTrip(req)
	if err != nil || reply.StatusCode != http.StatusRequestEntityTooLarge {
		t.Fatalf("a body of 160 MiB got %v, %v", reply, err)
	}
	_ = reply.Body.Close()
	awaitUsesPerKey(c, 1, 1)

	if runtime.GOOS == "linux" {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.Process.Pid()))
		_, peak, _ := strings.Cut(string(text), "VmHWM:")
		kibibytes, err := strconv.Atoi(strings.Fields(peak)[0])
		if t.Logf("peak memory: %d MiB", kibibytes>>10); err != nil || kibibytes >= 1<<20 {
			t.Errorf("the peak passed 1 GiB: %v", err)
		}
	}
}
