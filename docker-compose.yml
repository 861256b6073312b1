# Quayside on one machine, with a demo partner. docs/operations.md says how to make the .env that this needs.
name: quayside

x-quayside: &quayside
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 40s
  depends_on:
    temporal: { condition: service_healthy }
    minio: { condition: service_healthy }
  environment:
    TEMPORAL_ADDRESS: temporal:7233
    TEMPORAL_UI_URL: http://127.0.0.1:8233
    MINIO_ENDPOINT: http://minio:9000
    MINIO_ACCESS_KEY: ${MINIO_ACCESS_KEY:?set it in .env}
    MINIO_SECRET_KEY: ${MINIO_SECRET_KEY:?set it in .env}
    QUAYSIDE_TOKEN: ${QUAYSIDE_TOKEN:?set it in .env}
    QUAYSIDE_SECRET_KEY: ${QUAYSIDE_SECRET_KEY:?set it in .env}
    QUAYSIDE_ALERT_URL: ${QUAYSIDE_ALERT_URL:-}
    QUAYSIDE_URL: http://api:8470
    HTTPS_PROXY: ${HTTPS_PROXY:-}
    HTTP_PROXY: ${HTTP_PROXY:-}
    # In both cases, because Docker sets both from its own configuration.
    NO_PROXY: &no-proxy minio,api,${NO_PROXY:-}
    no_proxy: *no-proxy
    QUAYSIDE_WORKER_LISTEN: 0.0.0.0:8470
    PARTNER_PASSWORD: ${PARTNER_PASSWORD:?set it in .env}
  healthcheck:
    test: [CMD, node, -e, "fetch('http://127.0.0.1:8470/readyz').then((reply) => process.exit(reply.ok ? 0 : 1))"]
    interval: 10s
    start_period: 30s

services:
  worker:
    <<: *quayside
    command: [worker]
    volumes:
      - inputs:/app/inputs
      - ./examples/compose/quayside.yaml:/app/quayside.yaml:ro

  api:
    <<: *quayside
    command: [api]
    ports: ['127.0.0.1:8470:8470']

  temporal:
    # Pinned: the development server never migrates its database file.
    image: temporalio/temporal:1.7.0
    command:
      [server, start-dev, --ip, 0.0.0.0, --db-filename, /home/temporal/temporal.db, --sqlite-pragma, journal_mode=WAL]
    restart: unless-stopped
    ports: ['127.0.0.1:7233:7233', '127.0.0.1:8233:8233']
    volumes: ['temporal:/home/temporal']
    healthcheck:
      test: [CMD, temporal, operator, cluster, health]
      interval: 5s
      start_period: 30s

  minio:
    # A maintained fork, as MinIO no longer publishes images.
    image: ${MINIO_IMAGE:-pgsty/silo:RELEASE.2026-10-26T00-00-00Z}
    command: [server, /data, --console-address, ':9001']
    restart: unless-stopped
    environment:
      MINIO_ROOT_USER: ${MINIO_ACCESS_KEY:?set it in .env}
      MINIO_ROOT_PASSWORD: ${MINIO_SECRET_KEY:?set it in .env}
    ports: ['127.0.0.1:9000:9000', '127.0.0.1:9001:9001']
    volumes: ['minio:/data']
    healthcheck:
      test: [CMD, mc, ready, local]
      interval: 5s
      start_period: 30s

  partner:
    image: rclone/rclone:1.73.3
    # Its host keys are kept in the cache folder; a new key at each start would be refused as a mismatch.
    command: [serve, sftp, /data, --addr, ':2022', --dir-cache-time, 1s, --cache-dir, /keys]
    restart: unless-stopped
    environment:
      RCLONE_USER: partner
      RCLONE_PASS: ${PARTNER_PASSWORD:?set it in .env}
    ports: ['127.0.0.1:2022:2022']
    volumes:
      - partner:/data
      - partner-keys:/keys
      - ./examples/compose/outbox:/data/outbox:ro
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, '2022']
      interval: 10s

volumes:
  inputs:
  minio:
  partner:
  partner-keys:
  temporal:
