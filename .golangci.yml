version: "2"
run:
  timeout: 15m
linters:
  default: standard
  enable:
    - bidichk
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - makezero
    - nilnesserr
    - reassign
    - rowserrcheck
  settings:
    errorlint:
      errorf: false # %v is the right verb for a cause that callers must not depend on
formatters:
  enable:
    - gofmt
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
