version: "2"
run:
  timeout: 15m
linters:
  default: standard
  enable:
    - bidichk
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - makezero
    - nilnesserr
    - reassign
    - rowserrcheck
  settings:
    # The directions of import that docs/architecture.md describes.
    depguard:
      rules:
        the-store-is-the-only-door-to-redis:
          files:
            - $all
            - "!$test"
            - "!**/internal/store/**"
            - "!**/internal/conn/redisconn/**"
            - "!**/internal/testenv/**"
            - "!**/test/bench/**"
            - "!**/test/chaos/**"
            # Their public constructors take a client, and hand it to the store.
            - "!**/buckets/finder.go"
            - "!**/backfill/loader.go"
          deny:
            - {pkg: github.com/redis/go-redis, desc: ask internal/store for what you need}
        queries-know-nothing-of-http:
          files: ["**/internal/query/**", "**/buckets/**", "!$test"]
          deny:
            - {pkg: net/http, desc: only internal/api speaks HTTP}
            - {pkg: github.com/tallymeter/tallymeter/internal/api, desc: the API calls the queries}
            - {pkg: github.com/tallymeter/tallymeter/internal/ingest, desc: queries only read}
        the-store-knows-neither-sources-nor-queries:
          files: ["**/internal/store/**", "!$test"]
          deny:
            - {pkg: net/http, desc: only internal/api speaks HTTP}
            - {pkg: github.com/tallymeter/tallymeter/internal/conn/kafka, desc: records reach the store as a change.Batch}
            - {pkg: github.com/tallymeter/tallymeter/internal/conn/sqldb, desc: rows reach the store as a change.Batch}
            - {pkg: github.com/tallymeter/tallymeter/internal/query, desc: the queries call the store}
        writers-know-nothing-of-serving:
          files: ["**/internal/ingest/**", "**/internal/rows/**", "**/backfill/**", "!**/cmd/**", "!$test"]
          deny:
            - {pkg: github.com/tallymeter/tallymeter/internal/api, desc: only internal/app joins writing and serving}
            - {pkg: github.com/tallymeter/tallymeter/internal/query, desc: only internal/app joins writing and serving}
            - {pkg: github.com/tallymeter/tallymeter/buckets, desc: only internal/app joins writing and serving}
        embedded-servers-stay-in-the-demo:
          files: [$all, "!$test", "!**/internal/demo/**", "!**/cmd/demo/**", "!**/internal/testenv/**", "!**/test/bench/**", "!**/test/chaos/**"]
          deny:
            - {pkg: github.com/alicebob/miniredis, desc: it must not be linked into consumer or backfill}
            - {pkg: github.com/twmb/franz-go/pkg/kfake, desc: it must not be linked into consumer or backfill}
            - {pkg: github.com/tallymeter/tallymeter/internal/demo, desc: it brings the embedded servers}
            - {pkg: github.com/tallymeter/tallymeter/internal/testenv, desc: it brings the embedded servers}
    errorlint:
      errorf: false # %v is the right verb for a cause that callers must not depend on
formatters:
  enable:
    - gofmt
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
