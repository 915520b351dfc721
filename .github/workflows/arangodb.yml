# Runs the fleet store against a real ArangoDB. Everywhere else it meets the stand-in.
name: ArangoDB

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  real-server:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false

      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"

      - name: Make a password
        run: |
          password=$(openssl rand -hex 24)
          echo "::add-mask::$password"
          echo "ARANGO_ROOT_PASSWORD=$password" >>"$GITHUB_ENV"

      - name: Start the server
        run: docker compose up -d --wait

      - name: Install khipumaq
        run: pip install -e '.[dev]'

      - name: Create the store
        id: init
        run: khipumaq fleet init

      - name: Check the server
        run: khipumaq fleet check --container "$(docker compose ps --quiet arangodb)"

      - name: Run the store's tests
        # Also after a failed check, so that one run shows every difference from the stand-in.
        if: ${{ !cancelled() && steps.init.outcome == 'success' }}
        env:
          KHIPUMAQ_TEST_ARANGO_URL: http://127.0.0.1:8529
        run: KHIPUMAQ_TEST_ARANGO_PASSWORD="$ARANGO_ROOT_PASSWORD" pytest tests/fleet tests/store tests/sync

      - name: Show the server's log
        if: failure()
        run: docker compose logs --no-color --timestamps arangodb
