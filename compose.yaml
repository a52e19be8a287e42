# One server, one worker and PostgreSQL. docs/service.md says how to start them.
x-queuetune: &queuetune
  build: .
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  volumes: [kernels:/data]
  depends_on:
    postgres:
      condition: service_healthy

x-database: &database
  QUEUETUNE_DB: postgresql://queuetune@postgres/queuetune
  PGPASSWORD: ${POSTGRES_PASSWORD:?set it to a long random word}

services:
  server:
    <<: *queuetune
    command: [serve, --host, 0.0.0.0, --no-run-studies]
    environment:
      <<: *database
      QUEUETUNE_ADMIN_TOKENS: ${QUEUETUNE_ADMIN_TOKENS:?set it to a long random word}
      QUEUETUNE_SUBMIT_TOKENS: ${QUEUETUNE_SUBMIT_TOKENS:-}
      QUEUETUNE_READ_TOKENS: ${QUEUETUNE_READ_TOKENS:-}
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request; urllib.request.urlopen("http://127.0.0.1:8000/healthz")
      interval: 10s
      start_period: 30s

  worker:
    <<: *queuetune
    command: [worker]
    environment: *database

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: queuetune
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it to a long random word}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      # Over TCP, because the image first runs a temporary server on its socket only.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, queuetune]
      interval: 5s
      retries: 20

volumes:
  kernels:
  postgres:
