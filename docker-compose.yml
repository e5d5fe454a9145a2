# docs/docker.md shows how to serve, train and run replicas.
name: bikecast

# Each is passed on from the shell or from a .env file beside this one.
x-settings: &settings
  BIKECAST_API_KEY:
  BIKECAST_DATABASE_URL:
  BIKECAST_GBFS_FEEDS:
  BIKECAST_REQUIRE_MODELS:
  BIKECAST_WEATHER_KEY:
  BIKECAST_WEATHER_URL:

x-bikecast: &bikecast
  build: .
  environment: *settings
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-server: &server
  <<: *bikecast
  read_only: true
  tmpfs: [/tmp]
  restart: unless-stopped
  stop_grace_period: 30s # requests in flight get 25

services:
  bikecast:
    <<: *server
    ports: ["127.0.0.1:8000:8000"]
    volumes: [store:/store]

  train:
    <<: *bikecast
    profiles: [train]
    entrypoint: [bikecast, train]
    command: [--help]
    volumes:
      - store:/store
      - postgres-socket:/run/postgresql
      - ${BIKECAST_DATA:-./data}:/data:ro

  replica:
    <<: *server
    profiles: [replicas]
    deploy:
      replicas: 2
    environment:
      <<: *settings
      BIKECAST_DATABASE_URL: postgresql://bikecast@/bikecast?host=/run/postgresql
    ports: ["127.0.0.1:8001-8002:8000"]
    volumes:
      - store:/store
      - postgres-socket:/run/postgresql
    depends_on:
      postgres:
        condition: service_healthy

  # It has no network and so needs no password: only containers that mount its socket can reach it.
  postgres:
    image: postgres:17
    profiles: [replicas]
    network_mode: none
    environment:
      POSTGRES_USER: bikecast
      POSTGRES_HOST_AUTH_METHOD: trust
    volumes:
      - postgres-data:/var/lib/postgresql/data
      - postgres-socket:/run/postgresql
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, bikecast]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  store:
  postgres-data:
  postgres-socket:
