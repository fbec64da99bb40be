# One machine. See docs/deploy.md; both passwords go in a file named .env.
name: kapacitor

services:
  server:
    build:
      context: .
      dockerfile: deploy/Dockerfile
    environment:
      KAPACITOR_DATABASE_URL: postgresql://kapacitor@postgres/kapacitor
      PGPASSWORD: ${KAPACITOR_DB_PASSWORD:?Set KAPACITOR_DB_PASSWORD in .env}
      KAPACITOR_REDIS_URL: redis://valkey
      KAPACITOR_PUBLIC_URL: ${KAPACITOR_PUBLIC_URL:-http://127.0.0.1:5108}
      # The port is published on loopback alone, so only a proxy on this machine reaches it.
      KAPACITOR_TRUSTED_PROXIES: ${KAPACITOR_TRUSTED_PROXIES:-172.16.0.0/12,192.168.0.0/16}
    env_file:
      - path: server.env
        required: false
    ports: ["127.0.0.1:5108:5108"]
    networks: [default, stores]
    # Uploads wait their turn in /tmp, so it is on disk.
    volumes: ["cache:/var/cache/kapacitor", "tmp:/tmp"]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    init: true
    stop_grace_period: 35s
    restart: unless-stopped
    depends_on:
      postgres: { condition: service_healthy }
      valkey: { condition: service_healthy }

  postgres:
    image: pgvector/pgvector:pg18
    # A failed statement's text and parameters may be a transcript's, so they stay out of the log.
    command: >-
      postgres -c shared_buffers=512MB -c max_wal_size=2GB -c random_page_cost=1.1
      -c log_min_error_statement=panic -c log_error_verbosity=terse
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD in .env}
      KAPACITOR_DB_PASSWORD: ${KAPACITOR_DB_PASSWORD:?Set KAPACITOR_DB_PASSWORD in .env}
    networks: [stores]
    volumes:
      - postgres:/var/lib/postgresql
      - ./deploy/create-database.sql:/docker-entrypoint-initdb.d/create-database.sql:ro
    shm_size: 256mb
    restart: unless-stopped
    healthcheck:
      # Over TCP, which stays shut until the first start's script has run.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=kapacitor]
      interval: 5s
      start_period: 60s

  valkey:
    image: valkey/valkey:9-alpine
    command: [valkey-server, --save, ""]
    networks: [stores]
    restart: unless-stopped
    healthcheck:
      test: [CMD, valkey-cli, ping]
      interval: 5s

networks:
  stores:
    internal: true

volumes:
  postgres:
  cache:
  tmp:
