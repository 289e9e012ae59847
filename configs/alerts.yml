# Tested by `promtool test rules configs/alerts.test.yml`.
groups:
  - name: crawler
    rules:
      - record: tier_country:crawler_success:ratio_rate5m
        # Under one request in ten seconds, there are too few to judge by.
        expr: |
          sum by (tier, country) (rate(crawler_requests_total{outcome=~"ok|redirect|not_found"}[5m]))
            / (sum by (tier, country) (rate(crawler_requests_total[5m])) > 0.1)

      - alert: CrawlerPoolNearlyEmpty
        expr: |
          sum by (pool, site) (crawler_site_exits{state=~"free|leased|session"})
            / sum by (pool, site) (crawler_site_exits) < 0.2
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Pool {{ $labels.pool }} has {{ $value | humanizePercentage }} of its exits left for {{ $labels.site }}"
          description: Add proxies or slow down. `crawler proxies list` says why each is out.

      - alert: CrawlerJobFailing
        # A short job may be over before anyone looks, so the alert outlasts it by an hour.
        expr: |
          max by (job_name) (crawler_diagnosis{code="failing"}) == 1
            unless on (job_name) crawler_job_state{state="cancelled"} == 1
            unless on (job_name) crawler_job_state{state="done"} offset 1h == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "Half or more of the requests of {{ $labels.job_name }} are failing"
          description: The monitor's page has the reasons, and the command that retries them.

      - alert: CrawlerSuccessFalling
        expr: |
          tier_country:crawler_success:ratio_rate5m < 0.5
            or tier_country:crawler_success:ratio_rate5m
              < avg_over_time(tier_country:crawler_success:ratio_rate5m[1h] offset 15m) - 0.15
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Success through {{ $labels.tier }}{{ with $labels.country }} ({{ . }}){{ end }} is down to {{ $value | humanizePercentage }}"
          description: The monitor's page has the bans by rule, and the pages that were refused.

      - alert: CrawlerBansRoseAfterScaleOut
        expr: max by (job_name) (crawler_diagnosis{code="bans_rose"}) == 1
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "Bans rose after nodes joined {{ $labels.job_name }}"
          description: Lower site.rate, raise proxies.interval, or stop the new nodes.

      - alert: CrawlerNodeLost
        # After an hour it is taken to have been retired.
        expr: max by (job_name, node) (crawler_node_silent_seconds) < 3600
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "Node {{ $labels.node }} of {{ $labels.job_name }} has gone silent"
          description: It died, or cannot reach the store. Other nodes take over its requests.

      - alert: CrawlerJobStalled
        expr: |
          max by (job_name) (changes(crawler_pages_total[5m])) == 0
            and on (job_name) crawler_job_state{state="running"} == 1
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "Job {{ $labels.job_name }} is finishing no pages"
          description: "`crawler status` says what it waits for."

      - alert: CrawlerStoreDown
        expr: max by (instance) (crawler_store_up) == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: The monitor cannot reach the store
          description: Nodes work on for cluster.fallback_window, and then wait.

      - alert: CrawlerMonitorDown
        expr: max by (instance) (up{job="crawler"}) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Prometheus cannot reach the monitor
          description: No other crawler alert can fire until it is back.
