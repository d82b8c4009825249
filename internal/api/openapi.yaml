openapi: 3.0.3
info:
  title: Tallymeter
  version: '1'
  description: >-
    Usage counts and meter readings. Numbers are exact and can have more digits than a double
    holds. An unknown parameter is a 400. Dates and times are in the app's zone.
security:
  - token: []
  - {}
paths:
  /v1/usage:
    get:
      operationId: listCategories
      summary: Categories with any use or gauge
      parameters:
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/offset'
        - $ref: '#/components/parameters/format'
        - $ref: '#/components/parameters/caveats'
      responses:
        '200':
          description: OK
          content:
            application/json: {schema: {$ref: '#/components/schemas/Categories'}}
            text/csv: {}
        default: {$ref: '#/components/responses/Error'}
    post:
      operationId: postUsage
      summary: Write usage records to Kafka
      parameters:
        - $ref: '#/components/parameters/input'
        - name: Idempotency-Key
          in: header
          description: Gives each record without an id one made of this key and its place in the body, so that a repeat within usage.dedupe_window counts once.
          schema: {type: string}
      description: All records are checked before any is written. The body may have 16 MiB.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              oneOf:
                - $ref: '#/components/schemas/UsageEvent'
                - {type: array, items: {$ref: '#/components/schemas/UsageEvent'}}
          application/x-ndjson: {}
      responses:
        '202':
          description: Kafka has every record.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Accepted'}}
        default: {$ref: '#/components/responses/Error'}
  /v1/usage/{category}/totals:
    get:
      operationId: getTotals
      summary: Uses by key, most used first
      parameters:
        - $ref: '#/components/parameters/category'
        - $ref: '#/components/parameters/from'
        - $ref: '#/components/parameters/to'
        - $ref: '#/components/parameters/days'
        - $ref: '#/components/parameters/key'
        - $ref: '#/components/parameters/prefix'
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/offset'
        - $ref: '#/components/parameters/format'
        - $ref: '#/components/parameters/caveats'
      responses:
        '200':
          description: OK
          content:
            application/json: {schema: {$ref: '#/components/schemas/Totals'}}
            text/csv: {}
        default: {$ref: '#/components/responses/Error'}
  /v1/usage/{category}/daily:
    get:
      operationId: getDaily
      summary: Uses by day
      parameters:
        - $ref: '#/components/parameters/category'
        - $ref: '#/components/parameters/from'
        - $ref: '#/components/parameters/to'
        - $ref: '#/components/parameters/days'
        - $ref: '#/components/parameters/key'
        - $ref: '#/components/parameters/prefix'
        - $ref: '#/components/parameters/by'
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/offset'
        - $ref: '#/components/parameters/format'
        - $ref: '#/components/parameters/caveats'
      responses:
        '200':
          description: OK
          content:
            application/json: {schema: {$ref: '#/components/schemas/Daily'}}
            text/csv: {}
        default: {$ref: '#/components/responses/Error'}
  /v1/usage/{category}/gauges:
    get:
      operationId: getGauges
      summary: The latest value of each gauge
      parameters:
        - $ref: '#/components/parameters/category'
        - $ref: '#/components/parameters/key'
        - $ref: '#/components/parameters/prefix'
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/offset'
        - $ref: '#/components/parameters/format'
        - $ref: '#/components/parameters/caveats'
      responses:
        '200':
          description: OK
          content:
            application/json: {schema: {$ref: '#/components/schemas/Gauges'}}
            text/csv: {}
        default: {$ref: '#/components/responses/Error'}
  /v1/usage/{category}/report:
    get:
      operationId: getReport
      summary: Which keys are unused
      parameters:
        - $ref: '#/components/parameters/category'
        - $ref: '#/components/parameters/days'
        - $ref: '#/components/parameters/env'
        - $ref: '#/components/parameters/strict'
        - $ref: '#/components/parameters/state'
        - $ref: '#/components/parameters/group'
        - $ref: '#/components/parameters/prefix'
        - $ref: '#/components/parameters/q'
        - $ref: '#/components/parameters/sort'
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/offset'
        - $ref: '#/components/parameters/format'
        - $ref: '#/components/parameters/caveats'
      responses:
        '200':
          description: OK
          content:
            application/json: {schema: {$ref: '#/components/schemas/Report'}}
            text/csv: {}
        '409':
          description: With strict=true, some keys are unknown, or no record has had the env.
          content:
            application/json: {schema: {$ref: '#/components/schemas/UnknownKeys'}}
        default: {$ref: '#/components/responses/Error'}
  /v1/usage/{category}/key:
    get:
      operationId: getKey
      summary: A key's state, its reason and its readers
      parameters:
        - $ref: '#/components/parameters/category'
        - {name: key, in: query, required: true, schema: {type: string}}
        - $ref: '#/components/parameters/days'
        - $ref: '#/components/parameters/env'
      responses:
        '200':
          description: OK
          content:
            application/json: {schema: {$ref: '#/components/schemas/KeyVerdict'}}
        default: {$ref: '#/components/responses/Error'}
  /v1/usage/{category}/services:
    get:
      operationId: listServices
      summary: Who reports, and who has gone silent
      parameters:
        - $ref: '#/components/parameters/category'
        - $ref: '#/components/parameters/days'
        - $ref: '#/components/parameters/env'
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/offset'
        - $ref: '#/components/parameters/format'
        - $ref: '#/components/parameters/caveats'
      responses:
        '200':
          description: OK
          content:
            application/json: {schema: {$ref: '#/components/schemas/Services'}}
            text/csv: {}
        default: {$ref: '#/components/responses/Error'}
  /v1/consumption:
    get:
      operationId: getConsumption
      summary: What each series or group used in each period, and how far that can be trusted
      description: >-
        It needs from and to, or days. There is a row for every matching series, field and period, also
        when there is no data. limit counts series or groups, and not rows. A CSV file always has the column caveats.
      parameters:
        - $ref: '#/components/parameters/from'
        - $ref: '#/components/parameters/to'
        - $ref: '#/components/parameters/days'
        - $ref: '#/components/parameters/site'
        - $ref: '#/components/parameters/meter'
        - $ref: '#/components/parameters/address'
        - $ref: '#/components/parameters/site_prefix'
        - $ref: '#/components/parameters/address_prefix'
        - $ref: '#/components/parameters/label'
        - $ref: '#/components/parameters/field'
        - name: unit
          in: query
          description: Only series with any of these units. The empty text stands for no unit.
          schema: {type: array, items: {type: string}}
        - name: step
          in: query
          description: The length of a period on the local calendar. Weeks start on Monday.
          schema: {type: string, enum: [15m, 30m, hour, day, week, month, quarter, year, all], default: all}
        - name: offset
          in: query
          description: Moves the start of each period. With step=month, 14d bills from the 15th.
          schema: {type: string}
        - name: kind
          in: query
          description: What the numbers mean, in place of the types' kind.
          schema: {$ref: '#/components/schemas/Kind'}
        - name: every
          in: query
          description: How often the meters report, in place of the types' every. It is 1s to 12h, 1d or 1mo.
          schema: {type: string}
        - name: stamp
          in: query
          description: Whether a reading's time is the start or the end of its interval, in place of the types' stamp.
          schema: {type: string, enum: [start, end]}
        - name: group_by
          in: query
          description: Adds up series by any of site, meter, address, field and label.NAME, or as all. Different units are never added.
          schema: {type: array, items: {type: string, pattern: '^(site|meter|address|field|all|label\..+)$'}}
        - name: tariff
          in: query
          description: Splits each row by the bands of this tariff in readings.tariffs.
          schema: {type: string}
        - name: peak
          in: query
          description: Adds the most used in one such span, after grouping.
          schema: {type: string, enum: [15m, 30m, hour, day]}
        - name: top
          in: query
          description: Only so many rows with the largest values, largest first, in one page.
          schema: {type: integer, minimum: 1, maximum: 1000000}
        - name: status
          in: query
          description: Only rows with any of these statuses.
          schema: {type: array, items: {$ref: '#/components/schemas/RowStatus'}}
        - $ref: '#/components/parameters/after'
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/format'
        - $ref: '#/components/parameters/caveats'
      responses:
        '200':
          description: OK
          content:
            application/json: {schema: {$ref: '#/components/schemas/Consumption'}}
            text/csv: {}
        default: {$ref: '#/components/responses/Error'}
  /v1/meters:
    get:
      operationId: getMeters
      summary: The meter types, the tariffs and the catalog's labels
      responses:
        '200':
          description: OK
          content:
            application/json: {schema: {$ref: '#/components/schemas/Meters'}}
        default: {$ref: '#/components/responses/Error'}
  /v1/series:
    get:
      operationId: listSeries
      summary: Series by site, meter, address or label
      parameters:
        - name: q
          in: query
          description: Series whose site, meter, address or a label contains this, in any letter case and with or without accents. It also finds the catalog's meters that have never reported.
          schema: {type: string}
        - $ref: '#/components/parameters/label'
        - $ref: '#/components/parameters/site'
        - $ref: '#/components/parameters/meter'
        - $ref: '#/components/parameters/address'
        - $ref: '#/components/parameters/site_prefix'
        - $ref: '#/components/parameters/address_prefix'
        - $ref: '#/components/parameters/after'
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/format'
        - $ref: '#/components/parameters/caveats'
      responses:
        '200':
          description: OK
          content:
            application/json: {schema: {$ref: '#/components/schemas/SeriesList'}}
            text/csv: {}
        default: {$ref: '#/components/responses/Error'}
    delete:
      operationId: eraseSeries
      summary: Erase the matching series up to now, names included
      description: It needs at least one filter, readings.erase_topic, and an app in format 2. /v1/status says caught_up once the erase is applied.
      parameters:
        - $ref: '#/components/parameters/site'
        - $ref: '#/components/parameters/meter'
        - $ref: '#/components/parameters/address'
        - $ref: '#/components/parameters/site_prefix'
        - $ref: '#/components/parameters/address_prefix'
      responses:
        '202':
          description: Kafka has the erase.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Erased'}}
        default: {$ref: '#/components/responses/Error'}
  /v1/readings:
    get:
      operationId: getReadings
      summary: Readings, or with step and agg their aggregates
      parameters:
        - $ref: '#/components/parameters/site'
        - $ref: '#/components/parameters/meter'
        - $ref: '#/components/parameters/address'
        - $ref: '#/components/parameters/site_prefix'
        - $ref: '#/components/parameters/address_prefix'
        - $ref: '#/components/parameters/after'
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/format'
        - $ref: '#/components/parameters/caveats'
        - $ref: '#/components/parameters/from'
        - $ref: '#/components/parameters/to'
        - $ref: '#/components/parameters/days'
        - $ref: '#/components/parameters/field'
        - $ref: '#/components/parameters/step'
        - $ref: '#/components/parameters/agg'
        - $ref: '#/components/parameters/combine'
        - $ref: '#/components/parameters/group_by'
        - $ref: '#/components/parameters/rollover'
        - $ref: '#/components/parameters/max_rise'
      responses:
        '200':
          description: OK
          content:
            application/json: {schema: {$ref: '#/components/schemas/Readings'}}
            text/csv: {}
        default: {$ref: '#/components/responses/Error'}
    post:
      operationId: postReadings
      summary: Write readings to Kafka
      parameters:
        - $ref: '#/components/parameters/input'
      description: All records are checked before any is written. The body may have 16 MiB.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              oneOf:
                - $ref: '#/components/schemas/MeterReading'
                - {type: array, items: {$ref: '#/components/schemas/MeterReading'}}
          application/x-ndjson: {}
      responses:
        '202':
          description: Kafka has every record.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Accepted'}}
        default: {$ref: '#/components/responses/Error'}
  /v1/readings/latest:
    get:
      operationId: getLatest
      summary: Each series' last reading, or the series that have gone silent
      parameters:
        - name: older_than
          in: query
          description: >-
            Only series that are overdue and have been silent for this long, such as 3d or 36h, and the catalog's
            meters that have never reported. It cannot be given with from, to or days.
          schema: {type: string}
        - $ref: '#/components/parameters/label'
        - $ref: '#/components/parameters/site'
        - $ref: '#/components/parameters/meter'
        - $ref: '#/components/parameters/address'
        - $ref: '#/components/parameters/site_prefix'
        - $ref: '#/components/parameters/address_prefix'
        - $ref: '#/components/parameters/after'
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/format'
        - $ref: '#/components/parameters/caveats'
        - $ref: '#/components/parameters/from'
        - $ref: '#/components/parameters/to'
        - $ref: '#/components/parameters/days'
        - $ref: '#/components/parameters/field'
      responses:
        '200':
          description: OK
          content:
            application/json: {schema: {$ref: '#/components/schemas/Readings'}}
            text/csv: {}
        default: {$ref: '#/components/responses/Error'}
  /v1/readings/gaps:
    get:
      operationId: getGaps
      summary: Each series' runs of intervals without a reading
      parameters:
        - $ref: '#/components/parameters/site'
        - $ref: '#/components/parameters/meter'
        - $ref: '#/components/parameters/address'
        - $ref: '#/components/parameters/site_prefix'
        - $ref: '#/components/parameters/address_prefix'
        - $ref: '#/components/parameters/after'
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/format'
        - $ref: '#/components/parameters/caveats'
        - $ref: '#/components/parameters/from'
        - $ref: '#/components/parameters/to'
        - $ref: '#/components/parameters/days'
        - $ref: '#/components/parameters/field'
        - name: every
          in: query
          description: The interval at which readings are expected, from 1s to 12h, or 1d or 1mo. The default is that of each series' type, or else the slot.
          schema: {type: string}
      responses:
        '200':
          description: OK
          content:
            application/json: {schema: {$ref: '#/components/schemas/Gaps'}}
            text/csv: {}
        default: {$ref: '#/components/responses/Error'}
  /v1/status:
    get:
      operationId: getStatus
      summary: How far the whole group has come
      parameters:
        - $ref: '#/components/parameters/format'
      responses:
        '200':
          description: OK
          content:
            application/json: {schema: {$ref: '#/components/schemas/Status'}}
            text/csv: {}
        default: {$ref: '#/components/responses/Error'}
  /v1/caveats:
    get:
      operationId: getCaveats
      summary: Every open cause of a caveat, with the data that it touches
      parameters:
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/offset'
        - $ref: '#/components/parameters/format'
      responses:
        '200':
          description: OK
          content:
            application/json: {schema: {$ref: '#/components/schemas/Causes'}}
            text/csv: {}
        default: {$ref: '#/components/responses/Error'}
  /v1/rejects:
    get:
      operationId: getRejects
      summary: The latest 100 rejections, newest first
      parameters:
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/offset'
        - $ref: '#/components/parameters/format'
      responses:
        '200':
          description: OK
          content:
            application/json: {schema: {$ref: '#/components/schemas/Rejects'}}
            text/csv: {}
        default: {$ref: '#/components/responses/Error'}
  /v1/backfills:
    get:
      operationId: getBackfills
      summary: Each job's cursor and recent runs
      parameters:
        - $ref: '#/components/parameters/format'
      responses:
        '200':
          description: OK
          content:
            application/json: {schema: {$ref: '#/components/schemas/Backfills'}}
            text/csv: {}
        default: {$ref: '#/components/responses/Error'}
  /healthz:
    get:
      operationId: getHealth
      summary: The process lives
      security: []
      responses:
        '200':
          description: OK
          content:
            application/json: {schema: {$ref: '#/components/schemas/Health'}}
        default: {$ref: '#/components/responses/Error'}
  /readyz:
    get:
      operationId: getReadiness
      summary: Redis answers
      security: []
      responses:
        '200':
          description: OK
          content:
            application/json: {schema: {$ref: '#/components/schemas/Health'}}
        default: {$ref: '#/components/responses/Error'}
  /metrics:
    get:
      operationId: getMetrics
      summary: Prometheus metrics
      security: []
      responses:
        '200':
          description: OK
          content:
            text/plain: {}
        default: {$ref: '#/components/responses/Error'}
  /openapi.yaml:
    get:
      operationId: getOpenAPI
      summary: This file
      security: []
      responses:
        '200':
          description: OK
          content:
            application/yaml: {}
        default: {$ref: '#/components/responses/Error'}
  /:
    get:
      operationId: getPage
      summary: The page
      security: []
      responses:
        '200':
          description: OK
          content:
            text/html: {}
        default: {$ref: '#/components/responses/Error'}
components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: Required when http.token is set.}
  responses:
    Error:
      description: 400, 401, 403, 413, or 503 with Retry-After.
      content:
        application/json: {schema: {$ref: '#/components/schemas/Error'}}
  parameters:
    input: {name: input, in: query, description: 'The name of an input in the configuration, by whose mapping the body is read.', schema: {type: string}}
    category: {name: category, in: path, required: true, schema: {type: string, maxLength: 64}}
    from:
      name: from
      in: query
      description: The first date. For readings, also an instant.
      schema: {type: string}
    to:
      name: to
      in: query
      description: The last date. For readings, also an instant, which is excluded.
      schema: {type: string}
    days:
      name: days
      in: query
      description: Today and the days before it, in place of from and to. Usage routes default to 30.
      schema: {type: integer, minimum: 1, maximum: 36600}
    limit:
      name: limit
      in: query
      description: 0 is all. The default is 100 keys for totals and the report, 1,000 series or groups, and otherwise all, as it is for CSV.
      schema: {type: integer, minimum: 0}
    offset:
      name: offset
      in: query
      description: Items to skip.
      schema: {type: integer, minimum: 0}
    format:
      name: format
      in: query
      description: CSV is streamed.
      schema: {type: string, enum: [json, csv]}
    caveats:
      name: caveats
      in: query
      description: Adds the column caveats to a CSV file. A JSON reply always has its caveats.
      schema: {type: boolean}
    key:
      name: key
      in: query
      description: Any of these keys.
      schema: {type: array, items: {type: string}}
    prefix:
      name: prefix
      in: query
      description: Keys that start with this.
      schema: {type: string}
    by:
      name: by
      in: query
      description: Adds each day's keys.
      schema: {type: string, enum: [key]}
    env:
      name: env
      in: query
      description: Any of these environments. Uses that name none always count.
      schema: {type: array, items: {type: string, minLength: 1}}
    strict:
      name: strict
      in: query
      description: Answers 409 if any key that passes group, prefix and q is unknown, or if no record has had the env.
      schema: {type: boolean}
    state:
      name: state
      in: query
      description: Any of these states.
      schema: {type: array, items: {$ref: '#/components/schemas/State'}}
    group:
      name: group
      in: query
      description: Any of these catalog groups.
      schema: {type: array, items: {type: string}}
    q:
      name: q
      in: query
      description: Keys that contain this, in any letter case.
      schema: {type: string}
    sort:
      name: sort
      in: query
      description: A minus reverses the order. Ties go by key.
      schema: {type: string, enum: [last_used, -last_used, key, -key, count, -count, group, -group, state, -state]}
    site:
      name: site
      in: query
      description: Any of these sites.
      schema: {type: array, items: {type: string}}
    meter:
      name: meter
      in: query
      description: Any of these meters.
      schema: {type: array, items: {type: string}}
    address:
      name: address
      in: query
      description: Any of these addresses.
      schema: {type: array, items: {type: string}}
    site_prefix:
      name: site_prefix
      in: query
      description: Sites that start with this.
      schema: {type: string}
    address_prefix:
      name: address_prefix
      in: query
      description: Addresses that start with this.
      schema: {type: string}
    label:
      name: label.NAME
      in: query
      description: Series whose label NAME has any of these values. Write the label's own name, as in label.region=north.
      schema: {type: array, items: {type: string}}
    after:
      name: after
      in: query
      description: The next of the reply before.
      schema: {type: string}
    field:
      name: field
      in: query
      description: One of values, in place of value.
      schema: {type: string}
    step:
      name: step
      in: query
      description: A local period. Weeks start on Monday.
      schema: {type: string, enum: [hour, day, week, month, year, all]}
    agg:
      name: agg
      in: query
      description: What to compute for each period.
      schema: {type: string, enum: [sum, avg, min, max, count, first, last, delta]}
    combine:
      name: combine
      in: query
      description: Adds the series together.
      schema: {type: string, enum: [sum]}
    group_by:
      name: group_by
      in: query
      description: With combine, one series for each of these.
      schema: {type: string, enum: [site, meter, address]}
    rollover:
      name: rollover
      in: query
      description: For delta, where the register wraps.
      schema: {type: number}
    max_rise:
      name: max_rise
      in: query
      description: For delta, the largest rise between two readings that counts.
      schema: {type: number}
  schemas:
    Error:
      type: object
      required: [error]
      properties:
        error: {$ref: '#/components/schemas/Failure'}
    Failure:
      type: object
      required: [code, message]
      properties:
        code: {type: string}
        message: {type: string}
    Health:
      type: object
      required: [status]
      properties:
        status: {type: string}
    Accepted:
      type: object
      required: [accepted]
      properties:
        accepted: {type: integer}
        filtered: {type: integer, description: 'Records that the mapping has left out, if there were any.'}
        warning: {type: string, description: 'Says that the Idempotency-Key was ignored, and why.'}
    Erased:
      type: object
      required: [series, later, until, caveats]
      properties:
        series: {type: integer, description: How many series in Redis matched.}
        later: {type: integer, description: 'How many of them stay, because they have a reading after until.'}
        until: {type: string, format: date-time, description: The last time that is erased.}
        caveats: {type: array, items: {$ref: '#/components/schemas/Caveat'}}
    Caveat:
      type: object
      required: [code, message]
      properties:
        code: {type: string, enum: [lagging, records_lost, records_rejected, short_history, recent_silence, many_unlisted, stale_catalog, bad_catalog_row, silent_group, silent_service, other_spelling, too_many_services, unknown_env, backfill_incomplete, range_cut, readings_displaced]}
        message: {type: string}
    Causes:
      type: object
      required: [caveats]
      properties:
        caveats: {type: array, items: {$ref: '#/components/schemas/Cause'}}
    Cause:
      type: object
      description: An empty kind, name or time stands for any.
      required: [id, code, message, kind, category, key, site, meter, address, from, until]
      properties:
        id: {type: string, description: For consumer --acknowledge. It is empty if the cause ends in another way.}
        code: {type: string}
        message: {type: string}
        kind: {type: string, enum: ['', usage, readings]}
        category: {type: string}
        key: {type: string}
        site: {type: string}
        meter: {type: string}
        address: {type: string}
        from: {type: string}
        until: {type: string}
    UsageEvent:
      type: object
      properties:
        category: {type: string}
        key: {type: string}
        count: {type: integer}
        time: {description: 'RFC 3339, a local date or time, or Unix seconds or milliseconds.', oneOf: [{type: string}, {type: number}]}
        counts: {type: object, additionalProperties: {type: integer}}
        gauges: {type: object, additionalProperties: {type: number}}
        service: {type: string}
        env: {type: string}
        id: {oneOf: [{type: string}, {type: number}]}
    MeterReading:
      type: object
      required: [time]
      properties:
        site: {type: string}
        meter: {type: string}
        address: {type: string}
        time: {description: 'RFC 3339, a local date or time, or Unix seconds or milliseconds.', oneOf: [{type: string}, {type: number}]}
        value: {description: Kept exactly., oneOf: [{type: string}, {type: number}]}
        values: {type: object, additionalProperties: {description: Kept exactly., oneOf: [{type: string}, {type: number}]}}
        attributes: {type: object, additionalProperties: {type: string}}
        erase: {type: boolean}
    Categories:
      type: object
      required: [categories, caveats]
      properties:
        categories: {type: array, items: {type: string}}
        caveats: {type: array, items: {$ref: '#/components/schemas/Caveat'}}
    Totals:
      type: object
      required: [from, to, total, active, keys, caveats]
      properties:
        from: {type: string, format: date}
        to: {type: string, format: date}
        total: {type: integer}
        active: {type: integer}
        keys: {type: array, items: {$ref: '#/components/schemas/KeyCount'}}
        caveats: {type: array, items: {$ref: '#/components/schemas/Caveat'}}
    KeyCount:
      type: object
      required: [key, count]
      properties:
        key: {type: string}
        count: {type: integer}
    Daily:
      type: object
      required: [from, to, days, caveats]
      properties:
        from: {type: string, format: date}
        to: {type: string, format: date}
        days: {type: array, items: {$ref: '#/components/schemas/Day'}}
        caveats: {type: array, items: {$ref: '#/components/schemas/Caveat'}}
    Day:
      type: object
      required: [date, count]
      properties:
        date: {type: string, format: date}
        count: {type: integer}
        keys: {type: array, items: {$ref: '#/components/schemas/KeyCount'}}
    Gauges:
      type: object
      required: [gauges, caveats]
      properties:
        gauges: {type: array, items: {$ref: '#/components/schemas/Gauge'}}
        caveats: {type: array, items: {$ref: '#/components/schemas/Caveat'}}
    Gauge:
      type: object
      required: [key, value, time]
      properties:
        key: {type: string}
        value: {type: number}
        time: {type: string, format: date-time}
    Report:
      type: object
      required: [from, counts_from, total, active, unused, new, unknown, kept, unlisted, matched, matched_by_state, groups, envs, caveats, keys]
      properties:
        from: {type: string, format: date}
        counts_from: {type: string, format: date}
        total: {type: integer}
        active: {type: integer}
        unused: {type: integer}
        new: {type: integer}
        unknown: {type: integer}
        unlisted: {type: integer}
        kept: {type: integer}
        matched: {type: integer}
        matched_by_state:
          type: object
          description: For each state, the keys that pass group, prefix and q.
          additionalProperties: {type: integer}
        groups: {type: array, items: {type: string}, description: All groups. The empty text stands for the keys without one.}
        envs: {type: array, items: {type: string}, description: All environments that have reported.}
        caveats: {type: array, items: {$ref: '#/components/schemas/Caveat'}}
        keys: {type: array, items: {$ref: '#/components/schemas/Verdict'}}
    Verdict:
      type: object
      required: [key, group, state, count, last_used, reason, note]
      properties:
        key: {type: string}
        group: {type: string}
        state: {$ref: '#/components/schemas/State'}
        count: {type: integer}
        last_used: {type: string, format: date, nullable: true}
        reason: {type: string, description: Why an unknown key is unknown or a kept one kept. Otherwise it is empty.}
        note: {type: string, description: What to check before an unused key is deleted. It is often empty.}
    State: {type: string, enum: [active, unused, new, unknown, kept, unlisted]}
    UnknownKeys:
      type: object
      required: [error, caveats]
      properties:
        error:
          type: object
          required: [code, message]
          properties:
            code: {type: string, enum: [unknown_keys, unknown_env]}
            message: {type: string}
        caveats: {type: array, items: {$ref: '#/components/schemas/Caveat'}}
    KeyVerdict:
      type: object
      required: [key, groups, state, reason, note, count, last_used, from, counts_from, readers, caveats]
      properties:
        key: {type: string}
        groups: {type: array, items: {type: string}}
        state: {$ref: '#/components/schemas/State'}
        reason: {type: string}
        note: {type: string}
        count: {type: integer}
        last_used: {type: string, format: date, nullable: true}
        from: {type: string, format: date}
        counts_from: {type: string, format: date}
        readers: {type: array, items: {$ref: '#/components/schemas/Reader'}, description: Latest first.}
        caveats: {type: array, items: {$ref: '#/components/schemas/Caveat'}}
    Reader:
      type: object
      required: [service, env, last_used]
      properties:
        service: {type: string}
        env: {type: string}
        last_used: {type: string, format: date-time, description: With neither a service nor an env it is the start of the day.}
    Services:
      type: object
      required: [from, services, caveats]
      properties:
        from: {type: string, format: date}
        services: {type: array, items: {$ref: '#/components/schemas/Service'}}
        caveats: {type: array, items: {$ref: '#/components/schemas/Caveat'}}
    Service:
      type: object
      required: [service, env, state, first_seen, last_seen, silent_days, silences]
      properties:
        service: {type: string}
        env: {type: string}
        state: {type: string, enum: [reporting, silent, retired]}
        first_seen: {type: string, format: date}
        last_seen: {type: string, format: date}
        silent_days: {type: integer}
        silences: {type: array, items: {$ref: '#/components/schemas/Silence'}}
    Silence:
      type: object
      description: Days of the window without a record. Both ends are included.
      required: [from, to]
      properties:
        from: {type: string, format: date}
        to: {type: string, format: date}
    SeriesList:
      type: object
      required: [series, next, caveats]
      properties:
        series: {type: array, items: {$ref: '#/components/schemas/Series'}}
        next: {type: string}
        caveats: {type: array, items: {$ref: '#/components/schemas/Caveat'}}
    Series:
      type: object
      description: It has more than its names if the request has q or a label, or if the app has meter types or a catalog.
      required: [site, meter, address]
      properties:
        site: {type: string}
        meter: {type: string}
        address: {type: string}
        type: {type: string, description: 'The name of its type. This, kind and every are empty if it has none.'}
        kind: {type: string}
        every: {type: string}
        unit: {type: string}
        multiplier: {type: number}
        labels: {type: object, additionalProperties: {type: string}}
        fields: {type: array, items: {type: string}, description: The fields of its latest 100 readings. The empty text stands for value.}
        last: {type: string, description: The time of its latest reading. It is empty if there is none.}
        suggested: {$ref: '#/components/schemas/SuggestedType'}
    SuggestedType:
      type: object
      description: What the readings of a series without a type look like. Up to 100 series of a page have one.
      required: [kind, every, reason]
      properties:
        kind: {type: string}
        every: {type: string}
        reason: {type: string}
    Kind: {type: string, enum: [register, net, counter, interval]}
    RowStatus: {type: string, description: Worst first., enum: [untyped, missing, doubtful, partial, estimated, complete]}
    Consumption:
      type: object
      required: [rows, next, caveats]
      properties:
        rows: {type: array, items: {$ref: '#/components/schemas/ConsumptionRow'}}
        next: {type: string}
        caveats: {type: array, items: {$ref: '#/components/schemas/Caveat'}}
    ConsumptionRow:
      type: object
      description: Of site, meter, address, field and the labels, a group has only those by which it is made.
      required: [unit, from, to, value, coverage, status, notes]
      properties:
        site: {type: string}
        meter: {type: string}
        address: {type: string}
        field: {type: string, description: It is empty for a reading's own value.}
        unit: {type: string}
        band: {type: string, description: Only with tariff.}
        from: {type: string, format: date-time}
        to: {type: string, format: date-time, description: It is excluded.}
        value: {type: number, nullable: true, description: It is null if the status is untyped or missing.}
        peak: {type: number, nullable: true, description: Only with peak.}
        peak_time: {type: string, format: date-time, nullable: true, description: The start of the first span that has the peak.}
        coverage: {type: number, minimum: 0, maximum: 1, description: 'The share of the time that value accounts for, rounded down to four places.'}
        status: {$ref: '#/components/schemas/RowStatus'}
        notes:
          type: array
          description: Any of reset, jump, repeat, displaced, gap, prorated, skipped, wrap, restart, out_of_service and the codes of caveats.
          items: {type: string}
        series:
          type: object
          description: Only in a group. For each status, how many of its series have it. Each field of a series counts.
          additionalProperties: {type: integer}
        labels: {type: object, additionalProperties: {type: string}}
    Meters:
      type: object
      required: [timezone, slot, keep, types, tariffs, labels, catalog, caveats]
      properties:
        timezone: {type: string}
        slot: {type: string}
        keep: {type: string, enum: [latest, all]}
        types: {type: array, items: {$ref: '#/components/schemas/MeterType'}}
        tariffs: {type: array, items: {$ref: '#/components/schemas/Tariff'}}
        labels: {type: array, items: {$ref: '#/components/schemas/Label'}}
        catalog: {$ref: '#/components/schemas/MeterCatalog'}
        caveats: {type: array, items: {$ref: '#/components/schemas/Caveat'}}
    MeterType:
      type: object
      required: [name, meters, kind, every, stamp, unit]
      properties:
        name: {type: string}
        meters: {type: array, items: {type: string}}
        kind: {$ref: '#/components/schemas/Kind'}
        every: {type: string}
        stamp: {type: string, enum: [start, end]}
        unit: {type: string}
    Tariff:
      type: object
      required: [name, bands]
      properties:
        name: {type: string}
        bands: {type: array, items: {type: string}}
    Label:
      type: object
      required: [name, count, values]
      properties:
        name: {type: string}
        count: {type: integer, description: How many different values it has.}
        values: {type: array, items: {type: string}, description: The first 200 of them.}
    MeterCatalog:
      type: object
      nullable: true
      description: It is null if no catalog is configured.
      required: [rows, loaded]
      properties:
        rows: {type: integer}
        loaded: {type: string, description: When it was last read. It is empty if it never was.}
    Readings:
      type: object
      required: [series, next, caveats]
      properties:
        series: {type: array, items: {$ref: '#/components/schemas/SeriesPoints'}}
        next: {type: string}
        caveats: {type: array, items: {$ref: '#/components/schemas/Caveat'}}
    SeriesPoints:
      type: object
      required: [site, meter, address, points]
      properties:
        site: {type: string}
        meter: {type: string}
        address: {type: string}
        points: {type: array, items: {$ref: '#/components/schemas/Point'}}
    Point:
      type: object
      required: [time]
      properties:
        time: {type: string, format: date-time}
        value: {type: number}
        values: {type: object, additionalProperties: {type: number}}
        attributes: {type: object, additionalProperties: {type: string}}
        count: {type: integer}
        skipped: {type: integer}
        resets: {type: integer}
        first: {$ref: '#/components/schemas/Reading'}
        last: {$ref: '#/components/schemas/Reading'}
    Reading:
      type: object
      required: [time]
      properties:
        time: {type: string, format: date-time}
        value: {type: number}
        values: {type: object, additionalProperties: {type: number}}
        attributes: {type: object, additionalProperties: {type: string}}
    Gaps:
      type: object
      required: [series, next, caveats]
      properties:
        series: {type: array, items: {$ref: '#/components/schemas/SeriesGaps'}}
        next: {type: string}
        caveats: {type: array, items: {$ref: '#/components/schemas/Caveat'}}
    SeriesGaps:
      type: object
      required: [site, meter, address, gaps]
      properties:
        site: {type: string}
        meter: {type: string}
        address: {type: string}
        gaps: {type: array, items: {$ref: '#/components/schemas/Gap'}}
    Gap:
      type: object
      required: [from, to, slots]
      properties:
        from: {type: string, format: date-time}
        to: {type: string, format: date-time}
        slots: {type: integer}
    Status:
      type: object
      required: [caught_up, lag, partitions, missing_topics, lost, rejected, displaced, topics, format, sealed]
      properties:
        caught_up: {type: boolean}
        lag: {type: integer}
        partitions: {type: array, items: {$ref: '#/components/schemas/Partition'}}
        missing_topics: {type: array, items: {type: string}}
        lost: {type: array, items: {$ref: '#/components/schemas/Loss'}}
        rejected: {type: object, additionalProperties: {type: integer}}
        displaced: {type: integer}
        filtered: {type: integer, description: 'Records that the mappings of topics have left out.'}
        duplicate: {type: integer, description: 'Usage records that changed nothing, because their IDs had been applied.'}
        topics:
          type: object
          description: The configured topics.
          required: [usage, readings]
          properties:
            usage: {type: array, items: {type: string}}
            readings: {type: array, items: {type: string}}
        format: {type: integer, description: The app's storage format.}
        sealed: {type: boolean, description: True when no bucket of readings is waiting to be sealed.}
    Partition:
      type: object
      required: [topic, partition, applied, end, lag, lag_seconds]
      properties:
        topic: {type: string}
        partition: {type: integer}
        applied: {type: integer}
        end: {type: integer}
        lag: {type: integer}
        lag_seconds: {type: number}
    Loss:
      type: object
      required: [topic, partition, from, to, records, until]
      properties:
        topic: {type: string}
        partition: {type: integer}
        from: {type: integer}
        to: {type: integer}
        records: {type: integer}
        until: {type: string, format: date-time}
    Rejects:
      type: object
      required: [rejects]
      properties:
        rejects: {type: array, items: {$ref: '#/components/schemas/Reject'}}
    Reject:
      type: object
      required: [source, partition, offset, reason, message, time]
      properties:
        source: {type: string}
        partition: {type: integer}
        offset: {type: integer}
        reason: {type: string, enum: [empty, malformed, missing_field, bad_value, bad_time, future, expired, too_large]}
        message: {type: string}
        time: {type: string, format: date-time}
    Backfills:
      type: object
      required: [jobs]
      properties:
        jobs: {type: array, items: {$ref: '#/components/schemas/Job'}}
    Job:
      type: object
      required: [job, kind, cursor, complete, runs]
      properties:
        job: {type: string}
        kind: {type: string}
        cursor: {type: integer, nullable: true}
        complete: {type: boolean}
        last_success: {type: string, format: date-time}
        runs: {type: array, items: {$ref: '#/components/schemas/Run'}}
    Run:
      type: object
      required: [started, state, rows, rejected, cursor]
      properties:
        started: {type: string, format: date-time}
        finished: {type: string, format: date-time}
        state: {type: string, description: "started, complete, stopped or failed. A run that was killed is failed, and has no finished."}
        rows: {type: integer}
        rejected: {type: integer}
        cursor: {type: integer, nullable: true}
        range: {type: string}
        error: {type: string}
        spot_check: {type: string}
