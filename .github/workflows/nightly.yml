name: nightly

on:
  schedule:
    - cron: "23 1 * * *"
  workflow_dispatch:
    inputs:
      max-time:
        description: How long to fuzz
        default: 2h

permissions:
  contents: read

# Each run starts from the store that the last one saved.
concurrency:
  group: nightly

jobs:
  fuzz:
    runs-on: ubuntu-24.04
    timeout-minutes: 240
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/set-up

      # A cache entry cannot be replaced, so each run saves a new one and the newest is restored.
      - name: Restore the store
        uses: actions/cache/restore@v5
        with:
          path: .difftest
          key: difftest-store-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: difftest-store-

      - name: Fuzz, and fail on findings that are not in the baseline
        env:
          MAX_TIME: ${{ inputs.max-time || '2h' }}
        run: ./dev nightly --max-time "$MAX_TIME"

      - name: Save the store
        if: always() && hashFiles('.difftest/store.sqlite') != ''
        uses: actions/cache/save@v5
        with:
          path: .difftest
          key: difftest-store-${{ github.run_id }}-${{ github.run_attempt }}
      - name: Show the summary
        if: always() && hashFiles('build/nightly/summary.md') != ''
        run: cat build/nightly/summary.md >> "$GITHUB_STEP_SUMMARY"
      - name: Upload the reports and the store
        if: always()
        uses: actions/upload-artifact@v7
        with:
          name: nightly-${{ github.run_attempt }}
          include-hidden-files: true
          path: |
            build/nightly
            .difftest

  episodes:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/set-up
      - run: ./dev slow,episodes,histories
      # Outside ./dev, since it needs versions of its own.
      - run: .dev/bin/tox run -e lowest
