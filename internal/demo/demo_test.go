package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tallymeter/tallymeter/internal/config/setting"
	"github.com/tallymeter/tallymeter/internal/testenv"
)

// printed receives each write.
type printed chan string

func (p printed) Write(text []byte) (int, error) {
	p <- string(text)
	return len(text), nil
}

// start runs the demo until the test ends, and returns what it prints.
func start(t *testing.T) string {
	ctx, cancel := context.WithCancel(context.Background())
	out, ended := make(printed, 1), make(chan error, 1)
	go func() { ended <- Run(ctx, "127.0.0.1:0", out, slog.New(slog.NewTextHandler(t.Output(), nil))) }()
	select {
	case err := <-ended:
		cancel()
		t.Fatalf("the demo ended early: %v", err)
		return ""
	case text := <-out:
		t.Cleanup(func() {
			http.DefaultClient.CloseIdleConnections()
			cancel()
			if err := <-ended; !errors.Is(err, context.Canceled) {
				t.Errorf("the demo ended with %v", err)
			}
		})
		return text
	}
}

// fetch is curl, with -d if data is given.
func fetch(t *testing.T, url, data string) string {
	t.Helper()
	method := http.MethodGet
	if data != "" {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = reply.Body.Close() }()
	body, err := io.ReadAll(reply.Body)
	if err != nil || reply.StatusCode/100 != 2 {
		t.Fatalf("%s %s: status %d, %v: %s", method, url, reply.StatusCode, err, body)
	}
	return string(body)
}

func TestDemo(t *testing.T) {
	text := start(t)
	page := regexp.MustCompile(`Page +(\S+)`).FindStringSubmatch(text)[1]
	curls := regexp.MustCompile(`curl '([^']+)'(?:.* -d '([^']+)')?`).FindAllStringSubmatch(text, -1)
	if len(curls) != 5 || !strings.Contains(text, "nothing is kept") {
		t.Fatalf("the demo printed:\n%s", text)
	}
	awaitTotal := func(t *testing.T, want int64) {
		testenv.Eventually(t, func() error {
			if got := gjson.Get(fetch(t, curls[4][1], ""), "total").Int(); got != want {
				return fmt.Errorf("the total is %d, want %d", got, want)
			}
			return nil
		})
	}

	t.Run("history is there once it has printed", func(t *testing.T) {
		bill := strings.TrimSuffix(strings.TrimPrefix(curls[2][1], page), "&format=csv")
		for _, c := range []struct{ path, query, want string }{
			{"v1/usage/config/report", "[unused,new,unknown,kept,unlisted,caveats.#.code]", `[9,2,4,1,1,["silent_group","silent_service"]]`},
			{"v1/usage/config/report?env=prod", "unused", "10"},
			{"v1/usage/config/services", `services.#(state!="reporting")#.[service,state]`, `[["invoicing","silent"],["old-admin","retired"]]`},
			{"v1/usage", "categories", `["API","SYSTEM_INFO","config","page"]`},
			{"v1/rejects", "rejects.#", "2"},
			{"v1/usage/API/totals", "caveats.#.code", `["records_rejected"]`},
			{"v1/readings?days=30&step=all&agg=delta", "caveats", "[]"},
			{"v1/backfills", "jobs.0.runs.0.[state,rejected]", `["complete",0]`},
			{"v1/readings/gaps?meter=E-1041", "series.0.gaps.#.slots", "[3]"},
			{"v1/readings?days=2&step=day&agg=count&meter=Q-4415", "series.0.points.0.value", "96"},
			{bill, "[caveats,rows.#]", "[[],16]"},
			{bill, `rows.#(status!="complete")#.[meter,status]`,
				`[["E-2210","doubtful"],["W-2212","missing"],["W-3308","partial"],["X-7000","untyped"],["H-6002","estimated"]]`},
			{bill + "&meter=S-5120&tariff=weekdays", "rows.#(value<0).band", `"day"`},
			{"v1/readings/latest?older_than=3d", "series.#.meter", `["W-2212","W-3308"]`},
		} {
			if body := fetch(t, page+c.path, ""); gjson.Get(body, c.query).Raw != c.want {
				t.Errorf("%s: %s is not %s in %.600s", c.path, c.query, c.want, body)
			}
		}
	})
	t.Run("printed URLs", func(t *testing.T) {
		if !strings.Contains(fetch(t, page, ""), "<title>Tallymeter") {
			t.Error("the page is not served")
		}
		for i, want := range []*regexp.Regexp{
			regexp.MustCompile(`(?m)^search\.solr\.hosts,search,unused,0,`),
			regexp.MustCompile(`"state":"unknown".*"readers":\[{"service":"invoicing"`),
			regexp.MustCompile(`(?m)^Orchard School,Q-4415,.*,\d{4,5}\.?\d*,1,complete,`),
			regexp.MustCompile(`"accepted":1\b`),
		} {
			if got := fetch(t, curls[i][1], curls[i][2]); !want.MatchString(got) {
				t.Errorf("%s gave %s, want %s", curls[i][0], got, want)
			}
		}
		awaitTotal(t, 1)
	})
	t.Run("printed kcat command", func(t *testing.T) {
		testenv.RequireReal(t)
		words := regexp.MustCompile(`echo '([^']+)' \| kcat (.*)`).FindStringSubmatch(text)
		before := gjson.Get(fetch(t, curls[4][1], ""), "total").Int()
		kcat := exec.CommandContext(t.Context(), testenv.Program(t, "kcat"), strings.Fields(words[2])...)
		kcat.Stdin = strings.NewReader(words[1] + "\n")
		if output, err := kcat.CombinedOutput(); err != nil {
			t.Fatalf("kcat: %v: %s", err, output)
		}
		awaitTotal(t, before+41)
	})
	t.Run("live trickle", func(t *testing.T) {
		for _, path := range []string{"v1/usage/API/totals", "v1/readings/latest"} {
			before := fetch(t, page+path, "")
			testenv.Eventually(t, func() error {
				if fetch(t, page+path, "") == before {
					return fmt.Errorf("%s does not change", path)
				}
				return nil
			})
		}
	})
}

func TestListenAddress(t *testing.T) {
	for _, listen := range []string{"8080", "127.0.0.1", ""} {
		var wrong *setting.Error
		if _, err := listenOnLoopback(listen); !errors.As(err, &wrong) {
			t.Errorf("--listen %q: got %v, want a wrong setting", listen, err)
		}
	}
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = taken.Close() }()
	if _, err := listenOnLoopback(taken.Addr().String()); err == nil || !strings.Contains(err.Error(), "--listen") {
		t.Errorf("a port in use: got %v, want advice on --listen", err)
	}
}
