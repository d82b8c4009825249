package main

import (
	"os"
	"runtime/debug"
)

// ballast is never touched, so it takes no memory. The garbage collector counts it all the same.
var ballast []byte //nolint:unused // it only has to stay reachable

// tuneCollector lets the heap grow by 40 MiB and 40% between collections, unless the operator has
// set a rule. By default it may double. That is too much after a report over a million keys, and so
// little for a small heap that a query of the whole fleet is interrupted many times.
func tuneCollector() {
	if os.Getenv("GOGC")+os.Getenv("GOMEMLIMIT") == "" {
		ballast = make([]byte, 100<<20)
		debug.SetGCPercent(40)
	}
}
