// The tests that need both the hook and the producer. They are a module of their own, so that
// the hook requires no version of Tallymeter. go.work supplies their imports.
module github.com/tallymeter/tallymeter/clients/openfeature/integration

go 1.26.0
