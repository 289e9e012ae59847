# Each alert is tried beside a case that must stay quiet.
rule_files:
  - alerts.yml

tests:
  - name: a pool runs out for one site
    interval: 1m
    input_series:
      - { series: 'crawler_site_exits{pool="default", site="a.example", state="free"}', values: 60x5 6x20 }
      - { series: 'crawler_site_exits{pool="default", site="a.example", state="quarantined"}', values: 0x5 54x20 }
      - { series: 'crawler_site_exits{pool="default", site="busy.example", state="free"}', values: 0x26 }
      - { series: 'crawler_site_exits{pool="default", site="busy.example", state="leased"}', values: 60x26 }
    alert_rule_test:
      - { eval_time: 8m, alertname: CrawlerPoolNearlyEmpty }
      - eval_time: 12m
        alertname: CrawlerPoolNearlyEmpty
        exp_alerts:
          - exp_labels: { severity: warning, pool: default, site: a.example }
            exp_annotations:
              summary: Pool default has 10% of its exits left for a.example
              description: Add proxies or slow down. `crawler proxies list` says why each is out.

  - name: a job fails and ends, beside one that is well
    interval: 1m
    input_series:
      - { series: 'crawler_diagnosis{job_name="broken", code="failing"}', values: 0x4 1x90 }
      - { series: 'crawler_job_state{job_name="broken", state="done"}', values: 0x9 1x85 }
      - { series: 'crawler_diagnosis{job_name="well", code="failing"}', values: 0x95 }
    alert_rule_test:
      - { eval_time: 6m, alertname: CrawlerJobFailing }
      - eval_time: 30m
        alertname: CrawlerJobFailing
        exp_alerts:
          - exp_labels: { severity: critical, job_name: broken }
            exp_annotations:
              summary: Half or more of the requests of broken are failing
              description: The monitor's page has the reasons, and the command that retries them.
      - { eval_time: 75m, alertname: CrawlerJobFailing }

  - name: success falls in one country, and is poor from the start in one tier
    interval: 1m
    input_series:
      - { series: 'crawler_requests_total{tier="residential", country="de", outcome="ok"}', values: 0+100x60 6070+70x20 }
      - { series: 'crawler_requests_total{tier="residential", country="de", outcome="banned"}', values: 0x60 30+30x20 }
      - { series: 'crawler_requests_total{tier="residential", country="fr", outcome="ok"}', values: 0+70x81 }
      - { series: 'crawler_requests_total{tier="residential", country="fr", outcome="banned"}', values: 0+30x81 }
      - { series: 'crawler_requests_total{tier="mobile", outcome="ok"}', values: 0x81 }
      - { series: 'crawler_requests_total{tier="mobile", outcome="error"}', values: 0+1x81 }
      - { series: 'crawler_requests_total{tier="datacenter", outcome="ok"}', values: 0+25x20 }
      - { series: 'crawler_requests_total{tier="datacenter", outcome="banned"}', values: 0+75x20 }
    alert_rule_test:
      - eval_time: 15m
        alertname: CrawlerSuccessFalling
        exp_alerts:
          - exp_labels: { severity: warning, tier: datacenter }
            exp_annotations:
              summary: Success through datacenter is down to 25%
              description: The monitor's page has the bans by rule, and the pages that were refused.
      - { eval_time: 60m, alertname: CrawlerSuccessFalling }
      - eval_time: 72m
        alertname: CrawlerSuccessFalling
        exp_alerts:
          - exp_labels: { severity: warning, tier: residential, country: de }
            exp_annotations:
              summary: Success through residential (de) is down to 70%
              description: The monitor's page has the bans by rule, and the pages that were refused.

  - name: bans rise after a scale-out
    interval: 1m
    input_series:
      - { series: 'crawler_diagnosis{job_name="shop", code="bans_rose"}', values: 0x5 1x10 }
      - { series: 'crawler_diagnosis{job_name="shop", code="rate"}', values: 1x16 }
    alert_rule_test:
      - { eval_time: 5m, alertname: CrawlerBansRoseAfterScaleOut }
      - eval_time: 9m
        alertname: CrawlerBansRoseAfterScaleOut
        exp_alerts:
          - exp_labels: { severity: warning, job_name: shop }
            exp_annotations:
              summary: Bans rose after nodes joined shop
              description: Lower site.rate, raise proxies.interval, or stop the new nodes.

  - name: a node is lost, and forgotten after an hour
    interval: 1m
    input_series:
      - { series: 'crawler_node_silent_seconds{job_name="shop", node="web-1"}', values: 30+60x70 }
    alert_rule_test:
      - eval_time: 2m
        alertname: CrawlerNodeLost
        exp_alerts:
          - exp_labels: { severity: warning, job_name: shop, node: web-1 }
            exp_annotations:
              summary: Node web-1 of shop has gone silent
              description: It died, or cannot reach the store. Other nodes take over its requests.
      - { eval_time: 65m, alertname: CrawlerNodeLost }

  - name: one job stalls, one works and one is done
    interval: 1m
    input_series:
      - { series: 'crawler_pages_total{job_name="stuck"}', values: 0+10x5 50x30 }
      - { series: 'crawler_job_state{job_name="stuck", state="running"}', values: 1x36 }
      - { series: 'crawler_pages_total{job_name="slow"}', values: 0+1x36 }
      - { series: 'crawler_job_state{job_name="slow", state="running"}', values: 1x36 }
      - { series: 'crawler_pages_total{job_name="over"}', values: 9x36 }
      - { series: 'crawler_job_state{job_name="over", state="running"}', values: 0x36 }
      - { series: 'crawler_job_state{job_name="over", state="done"}', values: 1x36 }
    alert_rule_test:
      - { eval_time: 15m, alertname: CrawlerJobStalled }
      - eval_time: 25m
        alertname: CrawlerJobStalled
        exp_alerts:
          - exp_labels: { severity: critical, job_name: stuck }
            exp_annotations:
              summary: Job stuck is finishing no pages
              description: "`crawler status` says what it waits for."

  - name: the store goes, and then the monitor
    interval: 1m
    input_series:
      - { series: 'crawler_store_up{instance="m"}', values: 1x3 0x5 stale }
      - { series: 'up{job="crawler", instance="m"}', values: 1x9 0x10 }
    alert_rule_test:
      - { eval_time: 3m, alertname: CrawlerStoreDown }
      - eval_time: 6m
        alertname: CrawlerStoreDown
        exp_alerts:
          - exp_labels: { severity: critical, instance: m }
            exp_annotations:
              summary: The monitor cannot reach the store
              description: Nodes work on for cluster.fallback_window, and then wait.
      - { eval_time: 9m, alertname: CrawlerMonitorDown }
      - eval_time: 16m
        alertname: CrawlerMonitorDown
        exp_alerts:
          - exp_labels: { severity: warning, instance: m }
            exp_annotations:
              summary: Prometheus cannot reach the monitor
              description: No other crawler alert can fire until it is back.
