package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/tidwall/gjson"
)

// answer is a reply, held against the model.
type answer struct {
	// facts is how many the model has for the question.
	facts       int
	differences []string
	// codes and messages are those of the reply's caveats.
	codes    []string
	messages string
}

func (a answer) isWrong() bool   { return len(a.differences) > 0 }
func (a answer) isFlagged() bool { return len(a.codes) > 0 }

func (c *consumer) ask(ctx context.Context, q question, model facts) (answer, error) {
	body, err := c.get(ctx, q.path)
	if refused, ok := errors.AsType[refusal](err); ok && strings.Contains(body, "#shapes") {
		// Readings cannot be decoded without that key. A refusal that names it is as good as a caveat.
		return answer{differences: []string{refused.Error()}, codes: []string{"records_lost"}, messages: body}, nil
	}
	if err != nil {
		return answer{}, err
	}
	reply, got, want := gjson.Parse(body), facts{}, facts{}
	q.read(reply, got)
	for f, text := range model {
		if q.covers(f) {
			want[f] = text
		}
	}
	a := answer{facts: len(want), differences: compare(got, want), messages: reply.Get("caveats").Raw}
	each(reply, "caveats", func(caveat gjson.Result) { a.codes = append(a.codes, caveat.Get("code").Str) })
	return a, nil
}

func compare(got, want facts) []string {
	both := maps.Clone(got)
	maps.Copy(both, want)
	var differences []string
	for f := range both {
		if got[f] != want[f] {
			differences = append(differences, fmt.Sprintf("%s: got %q, want %q", f, got[f], want[f]))
		}
	}
	slices.Sort(differences)
	return differences
}

// harm is what a fault has done. The zero value is no harm.
type harm struct {
	// topics are those whose answers may carry a caveat.
	topics []string
	// codes are the caveats that can excuse a wrong answer. One about something else cannot.
	codes []string
}

func lossOf(topics ...string) harm { return harm{topics, []string{"records_lost"}} }

// lossOfRows is a loss that also took rows which the backfill jobs have not loaded again.
func (w *world) lossOfRows() harm {
	return harm{[]string{w.topics.usage, w.topics.readings}, []string{"records_lost", "backfill_incomplete", "short_history"}}
}

// judge asks each consumer everything, as soon as it says that it has caught up.
// It returns how many answers were wrong.
func (w *world) judge(ctx context.Context, h harm) (int64, error) {
	model, questions := w.model.facts(), w.questions()
	if len(h.topics) == 0 {
		questions = append(questions, statusQuestion)
	}
	var wrong atomic.Int64
	err := w.eachConsumer(ctx, func(ctx context.Context, c *consumer) error {
		if err := c.await(ctx, c.caughtUp); err != nil {
			return err
		}
		for _, q := range questions {
			a, err := w.judgeAnswer(ctx, c, q, model, h)
			if err != nil {
				return err
			}
			if a.isWrong() {
				wrong.Add(1)
			}
		}
		return nil
	})
	return wrong.Load(), err
}

// judgeAnswer asks one question, and reports any promise that its answer breaks.
func (w *world) judgeAnswer(ctx context.Context, c *consumer, q question, model facts, h harm) (answer, error) {
	a, err := w.lastingAnswer(ctx, c, q, model)
	if err != nil {
		return a, err
	}
	w.note(c, q, a, h.codes...)
	if a.isFlagged() && !slices.Contains(h.topics, q.topic) {
		w.report.violate(w.name, "a caveat, though nothing was lost", c.name+" "+q.path+": "+a.messages)
	}
	return a, nil
}

// lastingAnswer asks again while the reply is a 503 or has the caveat lagging.
// A busy machine can cause either, and neither may excuse a lasting difference.
func (w *world) lastingAnswer(ctx context.Context, c *consumer, q question, model facts) (a answer, err error) {
	err = c.await(ctx, func(ctx context.Context) (err error) {
		if a, err = c.ask(ctx, q, model); err == nil && slices.Contains(a.codes, "lagging") {
			err = fmt.Errorf("%s still lags after catching up: %s", q.path, a.messages)
		}
		if err != nil {
			w.report.effects.add("questions asked again after a failure or lag", 1)
		}
		return err
	})
	return a, err
}

// note counts an answer, and reports it if it is wrong and has none of the codes that excuse it.
func (w *world) note(c *consumer, q question, a answer, excuses ...string) {
	w.report.compared.add("facts", int64(a.facts))
	verdict := "right"
	if a.isWrong() {
		verdict = "wrong"
	}
	if a.isFlagged() {
		verdict += ", flagged " + strings.Join(a.codes, " and ")
	}
	if a.isWrong() && !slices.ContainsFunc(a.codes, func(code string) bool { return slices.Contains(excuses, code) }) {
		const shown = 5
		w.report.violate(w.name, "a wrong answer with no caveat that explains it", fmt.Sprintf("%s %s: %d differences, such as %s",
			c.name, q.path, len(a.differences), strings.Join(a.differences[:min(len(a.differences), shown)], "; ")))
	}
	w.report.answers.add(w.name+": "+verdict, 1)
}

func (w *world) openCaveats(ctx context.Context) (open []gjson.Result, err error) {
	c := w.consumers[0]
	err = c.await(ctx, func(ctx context.Context) error {
		body, err := c.get(ctx, "/v1/caveats")
		if open = gjson.Get(body, "caveats").Array(); gjson.Get(body, `caveats.#(code=="lagging")`).Exists() {
			return errors.New("a caveat still speaks of lag: " + body)
		}
		return err
	})
	return open, err
}

// acknowledge ends the open caveats with some codes, as an operator would.
func (w *world) acknowledge(ctx context.Context, wanted func(code string) bool) error {
	open, err := w.openCaveats(ctx)
	codes := map[string]bool{}
	for _, caveat := range open {
		if code := caveat.Get("code").Str; wanted(code) && caveat.Get("id").Str != "" {
			codes[code] = true
		}
	}
	if err != nil || len(codes) == 0 {
		return err
	}
	process, err := w.spawn("acknowledge", nil, "consumer", "--acknowledge", strings.Join(slices.Sorted(maps.Keys(codes)), ","))
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, process.Kill)()
	if status := process.Wait(); status != 0 {
		return fmt.Errorf("consumer --acknowledge exited with status %d", status)
	}
	return nil
}
