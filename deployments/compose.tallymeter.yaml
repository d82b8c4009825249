# The consumer's configuration in the Compose stack. TALLYMETER_HTTP_TOKEN gives the token.
timezone: UTC # stored with the data: choose it before the first start
kafka:
  brokers: [kafka:19092]
  dead_letter_topic: tallymeter-rejected
redis:
  addrs: [redis:6379]
readings:
  keep: all # stored with the data: an app that began without it needs consumer --upgrade
http:
  listen: 0.0.0.0:8080
