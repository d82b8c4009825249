// Package openfeature tells Tallymeter which feature flags a program evaluates.
//
// It is a module of its own, so that the plain client does not depend on OpenFeature.
package openfeature

import (
	"context"

	"github.com/open-feature/go-sdk/openfeature"
)

// Counter is the part of Tallymeter's *producer.Producer that the hook uses. Neither method
// may wait for the network.
type Counter interface {
	Count(category, key string, n int64)
	Hold(category, key string)
}

// NewHook returns a hook that counts each evaluation of a flag in category, and holds the flag
// until the counter is closed. Register it with [openfeature.AddHooks].
//
// The hook reports only the flag's key, never its value or the evaluation context.
func NewHook(counter Counter, category string) openfeature.Hook {
	return &hook{counter: counter, category: category}
}

type hook struct {
	openfeature.UnimplementedHook
	counter  Counter
	category string
}

// Finally is the only stage that runs for every evaluation, also for one that an earlier hook
// has refused or whose provider is not ready. The program depends on the flag in those cases too.
func (h *hook) Finally(_ context.Context, evaluation openfeature.HookContext, _ openfeature.InterfaceEvaluationDetails, _ openfeature.HookHints) {
	h.counter.Count(h.category, evaluation.FlagKey(), 1)
	// The program may keep the result and never ask again. The producer remembers each held key
	// once, in bounded memory, so the hook needs no set of its own.
	h.counter.Hold(h.category, evaluation.FlagKey())
}
