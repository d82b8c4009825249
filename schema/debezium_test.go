package schema

import (
	"fmt"
	"testing"
)

// changeEvent returns an event with its schema, for a table whose t is a DATETIME and whose v is a DECIMAL(9,3).
func changeEvent(op, before, after string) string {
	const columns = `[{"field":"t","name":"io.debezium.time.Timestamp"},{"field":"v","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"3"}}]`
	return fmt.Sprintf(`{"schema":{"fields":[{"field":"after","fields":%s}]},"payload":%s}`, columns, bareEvent("mysql", op, before, after))
}

func bareEvent(connector, op, before, after string) string {
	return fmt.Sprintf(`{"op":%q,"before":%s,"after":%s,"source":{"connector":%q}}`, op, before, after, connector)
}

func TestChangeEventsStoreTheNewRowAndEraseTheOld(t *testing.T) {
	mapping := Mapping{Format: "debezium", Fields: fieldsOf("site=site time=t value=v"), Timezone: "Asia/Shanghai", Only: map[string][]string{"bad": {"0"}}}
	row := func(site, value string, bad int) string {
		return fmt.Sprintf(`{"id":1,"site":%q,"t":1772992800000,"v":%q,"bad":%d}`, site, value, bad)
	}
	const at = "// 2026-03-08T10:00:00Z " // 18:00 in Shanghai
	old := row("A", "ITQ=", 0)
	for event, want := range map[string]string{
		changeEvent("r", "null", old):                                                     "A" + at + "8.5",
		changeEvent("c", "null", row("A", "3sw=", 0)):                                     "A" + at + "-8.5",
		changeEvent("u", old, row("A", "AQ==", 0)):                                        "A" + at + "0.001",
		changeEvent("u", old, row("B", "ITQ=", 0)):                                        "A" + at + "erase | B" + at + "8.5",
		changeEvent("u", old, row("A", "ITQ=", 1)):                                        "A" + at + "erase | filtered",
		changeEvent("d", old, "null"):                                                     "A" + at + "erase",
		changeEvent("d", row("A", "ITQ=", 1), "null"):                                     "filtered",
		changeEvent("t", "null", "null"):                                                  "bad_value…truncated…",
		bareEvent("mysql", "c", "null", row("A", "8.50", 0)):                              "A" + at + "8.5",
		bareEvent("mysql", "c", "null", old):                                              "bad_value…decimal.handling.mode=string…",
		bareEvent("postgresql", "u", "null", old):                                         "missing_field…REPLICA IDENTITY FULL… | …",
		bareEvent("postgresql", "d", `{"id":1,"site":"","t":0,"v":null,"bad":0}`, "null"): "missing_field…the deleted reading stays…",
		"":  "filtered",
		old: "malformed…no change event…",
	} {
		wantLike(t, event, readMessage(messageReader(t, false, &mapping), `{"id":1}`, event), want)
	}
	for _, other := range []*Mapping{nil, {Fields: mapping.Fields}} {
		wantLike(t, "no format", readMessage(messageReader(t, false, other), "", changeEvent("c", "null", old)), "…set format: debezium")
	}
}

func TestAChangeEventCannotTakeBackAUse(t *testing.T) {
	r := messageReader(t, true, &Mapping{Format: "debezium", Fields: fieldsOf("time=t")})
	const a, b = `{"key":"a","t":1772992800000}`, `{"key":"b","t":1772992800000}`
	for event, want := range map[string]string{
		changeEvent("c", "null", a): "…2026-03-08T18:00:00Z a+1", changeEvent("d", a, "null"): "filtered",
		changeEvent("u", a, a): "filtered", changeEvent("u", a, b): "bad_value…cannot change…",
	} {
		wantLike(t, event, readMessage(r, "", event), want)
	}
}

func TestOnlyAKeyMadeOfTheSeriesAndTimeKeepsAReadingsEventsInOrder(t *testing.T) {
	r := messageReader(t, false, &Mapping{Format: "debezium", Fields: fieldsOf("site=site time=t value=v")})
	for key, want := range map[string]bool{`{"site":"A"}`: true, `{"schema":{},"payload":{"site":"A","t":1}}`: true, `{"id":1}`: false, `{"site":"A","v":1}`: false, "": false} {
		if got := r.KeyKeepsOrder([]byte(key)); got != want {
			t.Errorf("%s: got %v", key, got)
		}
	}
}
