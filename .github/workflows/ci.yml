name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
          cache: pip
      - name: Install the tutorial's data
        run: sudo apt-get update -qq && sudo apt-get install -y -qq dataset-fashion-mnist
      - name: Run the tests, the checks and the docs build
        run: .ci/run
        env:
          # PyPI's torch is a CUDA build of several GB.
          TORCH_INDEX: https://download.pytorch.org/whl/cpu
