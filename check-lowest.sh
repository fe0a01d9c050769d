#!/usr/bin/env bash
# Run the tests on the lowest versions that pyproject.toml allows, in a scratch environment.
# EXTRAS names the extras to install. Tests that need torch skip without it. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
python3.11 -m venv "$scratch/venv"
source "$scratch/venv/bin/activate"
pip install --quiet uv
uv pip install --quiet --resolution lowest-direct --editable ".[${EXTRAS:-onnx,dlib,hub,openvino,heic,cluster}]"
uv pip freeze --quiet --exclude-editable | tee "$scratch/lowest.txt"
uv pip install --quiet --constraint "$scratch/lowest.txt" --editable ".[test]"
OMP_NUM_THREADS=1 pytest --quiet "$@"
