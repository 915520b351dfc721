# The ArangoDB server that a fleet shares. Every setting is a variable: see .env.example.
name: khipumaq

services:
  arangodb:
    image: ${ARANGO_IMAGE:-arangodb:3.12.14}
    # Port 8530 stays inside the container. The health check and dumps use it, with or without TLS.
    # Bind values hold what people search for, so the server must not log or record them.
    command: >-
      arangod
      --server.endpoint=${ARANGO_PROTOCOL:-tcp}://0.0.0.0:8529
      --server.endpoint=tcp://127.0.0.1:8530
      ${ARANGO_TLS_FOLDER:+--ssl.keyfile=/etc/arangodb3-tls/server.pem}
      --server.telemetrics-api=false
      --server.aql-query-recording=false
      --query.tracking-with-bindvars=false
    environment:
      ARANGO_ROOT_PASSWORD: ${ARANGO_ROOT_PASSWORD:?choose a password of letters and digits, and export it or put it in .env (see .env.example)}
      # The server sizes its caches and thread pools by the host, not by the container's limits.
      ARANGODB_OVERRIDE_DETECTED_TOTAL_MEMORY: ${ARANGO_MEMORY:-3G}
      ARANGODB_OVERRIDE_DETECTED_NUMBER_OF_CORES: ${ARANGO_CORES:-2}
    ports:
      # Published ports bypass ufw, so the address is the only guard.
      - ${ARANGO_ADDRESS:-127.0.0.1}:${ARANGO_PORT:-8529}:8529
    volumes:
      - data:/var/lib/arangodb3
      - apps:/var/lib/arangodb3-apps
      - ${ARANGO_TLS_FOLDER:-no-tls}:/etc/arangodb3-tls:ro
    healthcheck:
      # "-Y off" ignores any proxy that Docker passes in.
      # A read-only server calls itself unavailable. It is up all the same if it asks for a login.
      test: >-
        wget -q -Y off -O /dev/null http://127.0.0.1:8530/_admin/server/availability ||
        wget -q -Y off -O /dev/null http://127.0.0.1:8530/_api/collection 2>&1 | grep -q ' 401 '
      interval: 5s
      timeout: 5s
      retries: 6
      # The first start and recovery after a crash are slow.
      start_period: 5m
    mem_limit: ${ARANGO_MEMORY_LIMIT:-4G}
    cpus: ${ARANGO_CORES:-2}
    ulimits:
      nofile:
        soft: ${ARANGO_OPEN_FILES:-131072}
        hard: ${ARANGO_OPEN_FILES:-131072}
    restart: unless-stopped
    # Docker's default of 10 s can kill the server while it flushes.
    stop_grace_period: 2m
    logging:
      driver: json-file
      options:
        max-size: 10m
        max-file: "5"

volumes:
  data:
  apps:
  # Mounted, empty, in place of ARANGO_TLS_FOLDER.
  no-tls:
