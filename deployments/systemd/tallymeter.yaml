# /etc/tallymeter/tallymeter.yaml, read by both units. Keep secrets out of it:
# ${NAME} comes from /etc/tallymeter/secrets.env, which only root need read.
app: tallymeter
timezone: UTC # stored with the data: choose it before the first start
kafka:
  brokers: [127.0.0.1:9092]
redis:
  addrs: [127.0.0.1:6379]
  username: tallymeter
  password: ${REDIS_PASSWORD}
readings:
  keep: all # stored with the data: an app that began without it needs consumer --upgrade
backfill:
  jobs:
    history:
      dsn: mysql://reader:${DB_PASSWORD}@127.0.0.1:3306/meters
      table: reading
      columns: {id: id, time: read_at, site: site_no, meter: meter_no, value: kwh}
      cron: "30 2 * * *"
