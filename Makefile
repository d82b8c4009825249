VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
PKGS ?= ./...

# Nothing needs a C compiler but the race detector, and one setting lets all
# targets share their compiled packages.
export CGO_ENABLED = $(if $(findstring -race,$(ARGS)),1,0)

# Go's test cache sees neither the servers nor the commands that tests build.
TEST = go test -count=1 -timeout=30m $(ARGS) $(PKGS)

.PHONY: build demo test test-real test-docker lint generate bench chaos chaos-without-caveats

build:
	go build -ldflags '-s -w -X github.com/tallymeter/tallymeter/internal/app.Version=$(VERSION)' -o bin/ ./cmd/consumer ./cmd/backfill ./cmd/demo

demo:
	go run ./cmd/demo $(ARGS)

test:
	TALLYMETER_TEST_SERVERS=embedded $(TEST)

test-real:
	scripts/with-servers $(TEST)

test-docker:
	TALLYMETER_TEST_SERVERS=docker $(TEST)

lint:
	scripts/golangci-lint run $(ARGS) $(PKGS)
	cd clients/openfeature/integration && ../../../scripts/golangci-lint run $(ARGS) . ..

generate:
	go generate ./schema

bench: build
	go run ./test/bench $(ARGS)

chaos: build
	go run ./test/chaos $(ARGS)

# This one must fail.
chaos-without-caveats:
	test/chaos/build-without-caveats bin/without-caveats
	go run ./test/chaos --bin bin/without-caveats $(ARGS)
