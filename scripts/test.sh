#!/bin/sh
# Installs gpudep with its development tools, checks the style and types, and runs the tests.
set -eu
cd "$(dirname "$0")/.."
sh scripts/setup.sh dev
.venv/bin/ruff check
.venv/bin/ruff format --check
.venv/bin/mypy
.venv/bin/lint-imports
.venv/bin/mkdocs build --strict --quiet
exec .venv/bin/pytest --quiet --numprocesses=logical "$@"
