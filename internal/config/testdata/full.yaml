app: billing
timezone: Asia/Shanghai
earliest: 2001-02-03
max_future: 2d
kafka:
  brokers: [a.invalid:9092, b.invalid:9092]
  sasl: {mechanism: SCRAM-SHA-256, username: me, password: 1e3}
redis:
  password: 007
  shards: 8
batch:
  memory: 1GiB
usage:
  topics: []
  fields: {time: meta.ts, key: [namespace, name]}
  catalogs:
    API.v2:
      dsn: mysql://reader:${DB_PASSWORD}@db.invalid:3306/settings
      query: SELECT name, '$.a' FROM 配置
readings:
  slot: 15m
backfill:
  memory: 64MiB
  jobs:
    Old-Meters:
      dsn: sqlite:///var/data/meters.db
      table: reading
      columns: {time: Read Time, site: site_no, values: [peak, off_peak]}
      start_id: null
      end_id: 18446744073709551615
      cron: "20 39 16 * * ?"
      low_power: {from: "07:00", to: "22:00", max_rows_per_second: 20000}
