# A Citus coordinator and two workers on one machine, to try it out. See docs/citus.md.
# NOT RUN: no container has been started from this file.
name: kapacitor-citus

x-node: &node
  # Citus's own image. It has no pgvector, so searches are by keyword.
  image: citusdata/citus:${CITUS_VERSION:-14.0.0}
  # A failed statement's text may be a transcript's, so it stays out of the log.
  command: >-
    postgres -c max_locks_per_transaction=256 -c random_page_cost=1.1
    -c log_min_error_statement=panic -c log_error_verbosity=terse
  environment:
    POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD in .env}
    KAPACITOR_DB_PASSWORD: ${KAPACITOR_DB_PASSWORD:?Set KAPACITOR_DB_PASSWORD in .env}
  networks: [stores]
  configs:
    - source: node-setup
      target: /docker-entrypoint-initdb.d/kapacitor.sql
  shm_size: 256mb
  restart: unless-stopped
  healthcheck:
    # Over TCP, which stays shut until the first start's script has run.
    test: [CMD, pg_isready, --host=127.0.0.1, --username=kapacitor]
    interval: 5s
    start_period: 60s

x-kapacitor: &kapacitor
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  environment:
    KAPACITOR_DATABASE_URL: postgresql://kapacitor@coordinator/kapacitor
    PGPASSWORD: ${KAPACITOR_DB_PASSWORD:?Set KAPACITOR_DB_PASSWORD in .env}
    KAPACITOR_REDIS_URL: redis://valkey
    KAPACITOR_PUBLIC_URL: ${KAPACITOR_PUBLIC_URL:-http://127.0.0.1:5108}
    KAPACITOR_TRUSTED_PROXIES: ${KAPACITOR_TRUSTED_PROXIES:-172.16.0.0/12,192.168.0.0/16}
  networks: [default, stores]
  volumes: ["cache:/var/cache/kapacitor", "tmp:/tmp"]
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  init: true

services:
  coordinator:
    <<: *node
    volumes: ["coordinator:/var/lib/postgresql"]
  worker1:
    <<: *node
    volumes: ["worker1:/var/lib/postgresql"]
  worker2:
    <<: *node
    volumes: ["worker2:/var/lib/postgresql"]

  # Safe to repeat, as is `distribute`, so both run at each start.
  join:
    image: citusdata/citus:${CITUS_VERSION:-14.0.0}
    entrypoint: [psql, "postgresql://postgres@coordinator/kapacitor", --set=ON_ERROR_STOP=on]
    command:
      - --command=SELECT citus_set_coordinator_host('coordinator', 5432)
      - --command=SELECT citus_add_node('worker1', 5432)
      - --command=SELECT citus_add_node('worker2', 5432)
    environment:
      PGPASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD in .env}
    networks: [stores]
    depends_on:
      coordinator: { condition: service_healthy }
      worker1: { condition: service_healthy }
      worker2: { condition: service_healthy }

  distribute:
    <<: *kapacitor
    entrypoint: [kapacitor-server]
    command: [distribute]
    depends_on:
      join: { condition: service_completed_successfully }

  server:
    <<: *kapacitor
    env_file:
      - path: ../server.env
        required: false
    ports: ["127.0.0.1:5108:5108"]
    stop_grace_period: 35s
    restart: unless-stopped
    depends_on:
      distribute: { condition: service_completed_successfully }
      valkey: { condition: service_healthy }

  valkey:
    image: valkey/valkey:9-alpine
    command: [valkey-server, --save, ""]
    networks: [stores]
    restart: unless-stopped
    healthcheck:
      test: [CMD, valkey-cli, ping]
      interval: 5s

configs:
  node-setup:
    file: citus-node.sql

networks:
  stores:
    internal: true

volumes:
  coordinator:
  worker1:
  worker2:
  cache:
  tmp:
