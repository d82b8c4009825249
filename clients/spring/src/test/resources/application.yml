spring:
  application:
    name: shop
  config:
    import: optional:classpath:${overrides}
  main:
    banner-mode: "off"
overrides: local.yml
pool:
  maxSize: 1
  hosts: [a, b]
  deadSize: 1
retry_count: 1
db:
  url: local
read:
  directly: 1
dead:
  everywhere: ${dead.inside}
  inside: 1
