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

  # The pins above cannot see a regression.
  newest:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    strategy:
      fail-fast: false
      matrix:
        environment: [newest, newest-executorch, newest-litert, newest-onnx2tf]
    env:
      TOXENV: ${{ matrix.environment }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      # With tox-uv, this variable chooses PyTorch's CPU build.
      - run: python -m pip install --quiet tox tox-uv
      - name: Fuzz the newest releases, and bisect what is not in the baseline
        env:
          UV_TORCH_BACKEND: cpu
        run: tox run
      - name: Show the summary
        if: always()
        run: find "build/$TOXENV" -maxdepth 1 -name '*.md' | sort | xargs -r cat >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: ${{ matrix.environment }}-${{ github.run_attempt }}
          path: build/${{ matrix.environment }}

  episodes:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/set-up
      - run: ./dev slow,episodes,histories
      # Outside ./dev, since they need versions of their own.
      - run: .dev/bin/tox run -e lowest,lowest-extras

  graphs:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/set-up
      - run: ./dev graphs
