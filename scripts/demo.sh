#!/bin/sh
# Installs gpudep and runs its demo.
set -eu
sh "$(dirname "$0")/setup.sh"
exec "$(dirname "$0")/../.venv/bin/gpudep" demo "$@"
