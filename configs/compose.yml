# Redis, three workers and the monitor. Validated against the Compose schema only: it has not been run.
#
#   export REDIS_PASSWORD=$(openssl rand -hex 16) MONITOR_TOKEN=$(openssl rand -hex 16) SPIDER=shop
#   docker compose -f configs/compose.yml run --rm -T monitor proxies add - < proxies.txt
#   docker compose -f configs/compose.yml up
name: crawler

x-crawler: &crawler
  image: crawler:0.1.0
  build:
    context: ..
    dockerfile: configs/Dockerfile
  environment:
    CRAWLER_REDIS_URL: redis://:${REDIS_PASSWORD:?}@redis:6379/0
    CRAWLER_MONITOR_TOKEN: ${MONITOR_TOKEN:?}
  depends_on:
    redis:
      condition: service_healthy

services:
  redis:
    image: redis:7.4
    command: [redis-server, /etc/redis/redis.conf, --bind, 0.0.0.0, --requirepass, "${REDIS_PASSWORD:?}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?}
    volumes:
      - ./redis.conf:/etc/redis/redis.conf:ro
      - redis:/data
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 2s
      retries: 30
    restart: unless-stopped

  worker:
    <<: *crawler
    # Compose restarts after any status but 0. A restart mends neither bad settings (2) nor a finished job's failed
    # requests (3), so this is `crawler` with those two turned into 0. The log still tells of them.
    entrypoint:
      - python
      - -c
      - |
        import sys
        from crawler.cli import main
        try:
            sys.exit(main())
        except SystemExit as end:
            sys.exit(0 if end.code in (2, 3) else end.code)
    # With a job's name, a worker that starts late or is restarted does not begin a second crawl.
    command: [run, "${SPIDER:?}", --job, "${SPIDER}-{date}", -o, "${SPIDER}-{date}.jsonl"]
    volumes:
      - data:/data
      - ../spiders:/data/spiders:ro
    deploy:
      replicas: 3
    restart: on-failure:5
    stop_grace_period: 30s

  monitor:
    <<: *crawler
    command: [monitor, --host, 0.0.0.0]
    ports:
      - 127.0.0.1:9410:9410
    restart: unless-stopped

volumes:
  redis:
  data:
