name: set-up
description: Python, and PyTorch's CPU build where ./dev will find it

runs:
  using: composite
  steps:
    - uses: actions/setup-python@v6
      with:
        # The last is the default. The first is for the legacy environment and the lowest versions.
        python-version: |
          3.10
          3.11
    # pip would take the CUDA build, with gigabytes of packages that no test uses.
    - shell: bash
      run: |
        echo UV_TORCH_BACKEND=cpu >> "$GITHUB_ENV"
        python -m venv .dev
        .dev/bin/python -m pip install --quiet --constraint constraints.txt uv
        .dev/bin/uv pip install --python .dev/bin/python --torch-backend cpu --constraint constraints.txt torch
