# Every way to write a key.
defaults: &defaults
  timeout: 5s
  pool: {maxSize: 10, min-idle: 1}
extra: &extra
  retries: 3
db:
  <<: [*defaults, *extra]
  pool:
    own: true
  password: "hunter2"
  url:
copy: *extra
dotted.name: 1
hosts:
  - a
  - name: b
    ports: [80, 443]
  - [x, y]
none: []
nothing: {}
routes:
  "[/api/v1.0]": x
  /plain: y
  größe: z
errors:
  404: a
  "500": b
  010: c
  089: d
  0x1F: e
  1_000: f
  -3: g
  1.50: h
  0.0001: i
  10:30: j
  2026-03-08: k
  1.2.3: l
switch:
  on: a
  No: b
  "off": c
  y: d
script: |
  not.a.key: 1
  ---
---
---
spring:
  config:
    activate:
      on-profile: prod
  profiles:
    group:
      all: [a]
prod-only: 1
db:
  url: x
