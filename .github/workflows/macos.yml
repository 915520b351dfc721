# Runs khipumaq on real Macs. Everywhere else its code for them meets stand-ins.
name: macOS

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  mac:
    strategy:
      fail-fast: false
      matrix:
        runner: [macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false

      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"

      - name: Install khipumaq from wheels alone
        run: |
          pip install --only-binary=:all: -e '.[dev]'

      - name: Have launchd sweep a session
        run: |
          mkdir -p ~/.claude
          khipumaq install
          python -c 'from pathlib import Path
          from tests.support.home import Home
          from tests.support.transcripts import Claude
          Home(Path.home()).save(Claude().turn("Count the narwhals", "Twelve."))'
          launchctl kickstart -k "gui/$(id -u)/org.khipumaq.sweep"
          for _ in $(seq 60); do khipumaq dump | grep -q Twelve && break; sleep 1; done
          khipumaq dump | grep Twelve
          khipumaq doctor
          khipumaq uninstall
          ! launchctl print "gui/$(id -u)/org.khipumaq.sweep"

      # The tests of hooks and of `install` watch processes through /proc.
      - name: Run the tests that need no Linux
        if: ${{ !cancelled() }}
        run: pytest tests/backup tests/clients tests/config tests/ingest tests/redaction tests/search
