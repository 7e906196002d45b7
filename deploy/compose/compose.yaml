# One machine, with PostgreSQL. Copy env.example to .env, fill it in, and run `docker compose up --detach`.
#
# Sandboxes are containers of this machine's engine. Whoever holds its socket is root here, and the server holds it,
# so give this a machine of its own, or a rootless engine. No sandbox is given the socket.
name: agent-fix

services:
  server:
    # To run a release, put `image: ghcr.io/OWNER/REPO:VERSION` in place of this.
    build:
      context: ../..
      dockerfile: deploy/Dockerfile
    restart: unless-stopped
    depends_on:
      database:
        condition: service_healthy
    env_file: .env
    environment:
      AGENT_FIX_DATABASE_URL: postgres://agent_fix@database/agent_fix
      # Apart from the URL, so that it needs no escaping.
      PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
    # Put a proxy that terminates TLS in front.
    ports: ["127.0.0.1:3000:3000"]
    networks: [default, database]
    volumes:
      - data:/var/lib/agent-fix
      - ./settings:/etc/agent-fix:ro
      - ${ENGINE_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
    group_add: ["${ENGINE_GROUP:?set ENGINE_GROUP in .env}"]
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 60s
    healthcheck:
      test: [CMD, curl, --fail, --silent, --noproxy, "*", "http://127.0.0.1:3000/readyz"]
      interval: 10s
    logging: &rotated
      driver: local

  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: agent_fix
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}
    networks: [database]
    volumes: ["database:/var/lib/postgresql/data"]
    shm_size: 256m
    security_opt: ["no-new-privileges:true"]
    healthcheck:
      # Over TCP, since the server that first sets the database up listens only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, agent_fix]
      interval: 5s
      retries: 24
    logging: *rotated

networks:
  database:
    internal: true

volumes:
  data:
  database:
