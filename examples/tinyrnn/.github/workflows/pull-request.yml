name: pull request

on: pull_request

permissions:
  contents: read

jobs:
  difftest:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 2
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: pip install "$DIFFTEST" pytest
        env:
          DIFFTEST: ${{ vars.DIFFTEST }} # where your clone of difftest is, as git+https://...@COMMIT
      - run: pytest
      - if: ${{ !cancelled() }}
        run: |
          git worktree add "$RUNNER_TEMP/base" HEAD^1
          difftest diff -b tests/test_tinyrnn.py:adapter --with tinyrnn@. --base "tinyrnn@$RUNNER_TEMP/base" \
            --markdown "$GITHUB_STEP_SUMMARY"
