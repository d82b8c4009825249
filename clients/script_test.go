// Package clients_test holds the producers of all three languages to one behaviour.
package clients_test

import (
	"fmt"
	"strings"
	"time"
)

// script is the calls that each producer makes, in the JSON that Publish.java and publish.py read.
type script struct {
	Service  string    `json:"service"`
	Env      string    `json:"env"`
	Counts   []call    `json:"counts"`
	Holds    []call    `json:"holds"`
	Gauges   []call    `json:"gauges"`
	Readings []reading `json:"readings"`
}

type call struct {
	Category string  `json:"category"`
	Key      string  `json:"key"`
	N        int64   `json:"n"`
	Value    float64 `json:"value"`
	invalid  bool
}

// reading converts to producer.Reading. Its decimals are spelled as the API spells them.
type reading struct {
	Site       string            `json:"site"`
	Meter      string            `json:"meter"`
	Address    string            `json:"address"`
	Time       time.Time         `json:"time"`
	Value      string            `json:"value,omitempty"`
	Values     map[string]string `json:"values,omitempty"`
	Attributes map[string]string `json:"attributes,omitempty"`
	Erase      bool              `json:"erase"`
}

var awkwardTexts = []string{
	"结算.超时", "😀👨\u200d👩", `"quoted" 'and' \back\`, "line\r\nbreak\t\x00\u2028", " padded ", "a:b{c}*",
	"<img src=x onerror=alert(1)>", "=1+1", "null", "007", "\u00e9", "e\u0301", "\ufeffmark",
}

func awkwardScript() script {
	s := script{Service: strings.Repeat("😀", 64), Env: `"prod"`} // The service is as long as it may be.
	for i, text := range awkwardTexts {
		for _, category := range []string{"", "config", "接口", "हिन्दी_v1.2-b"} {
			s.Counts = append(s.Counts, call{Category: category, Key: text, N: int64(i + 1)})
		}
		s.Holds = append(s.Holds, call{Category: "held", Key: text})
		s.Gauges = append(s.Gauges, call{Category: "SYSTEM_INFO", Key: text, Value: 3817865216 / float64(i+1)})
	}
	s.Gauges = append(s.Gauges, call{Category: "SYSTEM_INFO", Key: "tiny", Value: -1e-300})
	s.Counts = append(s.Counts,
		call{Category: "config", Key: "", N: 3, invalid: true},
		call{Category: "config", Key: strings.Repeat("字", 342), N: 5, invalid: true},
		call{Category: "no:colon", Key: "k", N: 7, invalid: true},
		call{Category: "config", Key: strings.Repeat("😀", 256), N: 1},
		call{Category: "config", Key: "huge", N: 1e12},
		call{Category: "config", Key: "huge", N: 1e12},
	)
	for i := range 10_500 { // more keys than a record may have
		s.Counts = append(s.Counts, call{Category: "many", Key: fmt.Sprint(i), N: 1})
	}
	for i := range 1100 { // more bytes than a record may have, and six times that in JSON
		s.Counts = append(s.Counts, call{Category: "long", Key: fmt.Sprint(i, strings.Repeat("\x01", 1020)), N: 1})
	}

	decimals := []string{
		"0", "-0.5", "1234567890123456789.0123456789012345678", strings.Repeat("9", 38),
		"0." + strings.Repeat("0", 37) + "1", "-1" + strings.Repeat("0", 38),
	}
	first := time.Date(1991, 3, 8, 0, 0, 0, 123e6, time.FixedZone("", 5*3600+45*60))
	for i, text := range awkwardTexts {
		value, at := decimals[i%len(decimals)], first.AddDate(2*i, 0, 0)
		s.Readings = append(s.Readings,
			reading{Site: text, Meter: "M1", Address: "310115", Time: at, Value: value},
			reading{Meter: text, Time: at, Values: map[string]string{text: value, "峰": "1.5"}, Attributes: map[string]string{text: text, "empty": ""}},
			reading{Address: text, Time: at, Value: "1"},
			reading{Address: text, Time: at, Erase: true},
		)
	}
	return s
}
