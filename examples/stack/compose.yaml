# A Docker Compose file: nginx in front of two copies of an application, with PostgreSQL, Redis and a migration.
# In this folder:
#
#   ./build_images.py
#   liteshield compose import compose.yaml -o liteshield.yaml
#   liteshield compose up -d
#   curl http://127.0.0.1:18081/
#   liteshield compose down
name: stack

x-local: &local
  pull_policy: never
  restart: unless-stopped

x-check: &check
  interval: 2s
  retries: 5
  start_period: 2m

services:
  proxy:
    <<: *local
    image: stack-nginx
    ports: ["127.0.0.1:${PORT:-18081}:80"]
    expose: [80]
    volumes: ["./nginx.conf:/etc/nginx/nginx.conf:ro"]
    networks: [front]
    depends_on:
      app: {condition: service_healthy}
    stop_signal: SIGQUIT

  app:
    <<: *local
    image: stack-app
    read_only: true
    env_file: app.env
    environment:
      GREETING: ${GREETING:-Hello}
      DATABASE_URL: &database postgresql://postgres:${DB_PASSWORD:-only-an-example}@db/postgres
      REDIS_PASSWORD: ${REDIS_PASSWORD:-also-an-example}
    expose: [8000]
    networks: [front, back]
    depends_on:
      migrate: {condition: service_completed_successfully}
      cache: {condition: service_healthy}
    healthcheck:
      <<: *check
      test: [CMD, wget, -qO-, "http://127.0.0.1:8000/health"]
    deploy:
      replicas: 2

  migrate:
    image: stack-postgres
    pull_policy: never
    command: sh -c 'psql "$$DATABASE_URL" -v ON_ERROR_STOP=1 -f /schema.sql'
    environment:
      DATABASE_URL: *database
    configs:
      - {source: schema, target: /schema.sql}
    networks: [back]
    depends_on:
      db: {condition: service_healthy}

  db:
    <<: *local
    image: stack-postgres
    command: postgres -c shared_buffers=16MB
    environment:
      POSTGRES_PASSWORD: ${DB_PASSWORD:-only-an-example}
    expose: [5432]
    volumes: ["data:/var/lib/postgresql/data"]
    networks: [back]
    healthcheck:
      <<: *check
      test: pg_isready -h 127.0.0.1 -U postgres
    stop_signal: SIGINT

  cache:
    <<: *local
    image: stack-redis
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:-also-an-example}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:-also-an-example}
    expose: [6379]
    networks: [back]
    healthcheck:
      <<: *check
      test: [CMD, redis-cli, -e, ping]

networks:
  front:
  back:
    internal: true

volumes:
  data:

configs:
  schema:
    file: schema.sql
