# docs/docker.md shows how to serve, train and run replicas.
name: bikecast

# Each is passed on from the shell or from a .env file beside this one.
x-settings: &settings
  BIKECAST_ALLOWED_HOSTS:
  BIKECAST_API_KEY:
  BIKECAST_DATABASE_URL:
  BIKECAST_GBFS_FEEDS:
  BIKECAST_GBFS_HEADERS:
  BIKECAST_NO_INFERENCE:
  BIKECAST_MAP_ATTRIBUTION:
  BIKECAST_MAP_TILES:
  BIKECAST_REQUIRE_MODELS:
  BIKECAST_RETURNS_WHEN_FULL:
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

x-replica: &replica
  <<: *server
  profiles: [replicas]
  environment:
    <<: *settings
    BIKECAST_DATABASE_URL: postgresql://bikecast@/bikecast?host=/run/postgresql
  volumes:
    - store:/store
    - postgres-socket:/run/postgresql

x-database-ready: &database-ready
  postgres:
    condition: service_healthy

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
    volumes: &training-volumes
      - store:/store
      - postgres-socket:/run/postgresql
      - ${BIKECAST_DATA:-./data}:/data:ro

  # Trains at its start and then after each pause. A run that fails, or whose version is refused, is only logged.
  retrain:
    <<: *bikecast
    profiles: [retrain]
    init: true
    restart: unless-stopped
    environment:
      <<: *settings
      RETRAIN_ARGUMENTS: ${BIKECAST_RETRAIN:-}
      RETRAIN_PAUSE: ${BIKECAST_RETRAIN_PAUSE:-24h}
    entrypoint: [sh, -c]
    command:
      - |
        : "$${RETRAIN_ARGUMENTS:?set BIKECAST_RETRAIN, as in '--name town'}"
        while :; do
          bikecast train $$RETRAIN_ARGUMENTS --with-observations
          sleep "$$RETRAIN_PAUSE" || exit
        done
    healthcheck:
      disable: true # the image's asks a server
    volumes: *training-volumes

  # Each replica is a service with a port of its own: with a range, two that start together race for the same one.
  replica:
    <<: *replica
    ports: ["127.0.0.1:8001:8000"]
    depends_on:
      <<: *database-ready
      replica-2: # so that `up replica` starts both
        condition: service_started

  replica-2:
    <<: *replica
    ports: ["127.0.0.1:8002:8000"]
    depends_on: *database-ready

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
