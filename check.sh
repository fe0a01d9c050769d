#!/usr/bin/env bash
# Set up a development environment in .venv (or $VENV), then lint, test and try the wheel.
set -euo pipefail
cd "$(dirname "$0")"
venv=${VENV:-.venv}
[ -x "$venv/bin/python" ] || "python$(cat .python-version)" -m venv "$venv"
export PATH="$(cd "$venv/bin" && pwd):$PATH"
pip install --quiet --no-compile --editable ".[dev]"

ruff check .
ruff format --check .
mypy
lint-imports

# A plain install of the wheel must run the main job outside the checkout, without torch.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
pip wheel --quiet --no-deps --wheel-dir "$scratch" .
(
    cd "$scratch"
    python3.15 -m venv plain 2>/dev/null || python -m venv plain  # on the newest Python, if it is here
    plain/bin/pip install --quiet --no-compile maskgen-*.whl
    plain/bin/python -c "import importlib.util as u; assert not u.find_spec('torch')"
    plain/bin/maskgen apply --templates 31 --alpha 0.6 --blur 5
    test -s masked/contact_sheet.png
)

OMP_NUM_THREADS=1 pytest --quiet --numprocesses 2 --dist loadfile "$@"
