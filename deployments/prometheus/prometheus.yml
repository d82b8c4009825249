global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

# The rules and the dashboard know these job names:
#   tallymeter           consumers
#   tallymeter-api       consumers with --api-only
#   tallymeter-backfill  backfill schedule, on backfill.listen
# With several apps, give each one's targets a label such as app. Alerts keep it.
scrape_configs:
  - job_name: tallymeter
    static_configs:
      - targets: [consumer:8080]
