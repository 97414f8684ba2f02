#!/bin/sh
# Installs gpudep, with the extras named in $1, into .venv at the top of the checkout.
set -eu
cd "$(dirname "$0")/.."
# h5py and pgmpy, which the extras need, have no build for a later Python.
version=$(cat .python-version)

has_version() {
    [ "$("$1" -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null)" = "$version" ]
}

find_python() {
    for candidate in "${PYTHON:-}" "python$version" python3 "$(uv python find "$version" 2>/dev/null)"; do
        if has_version "$candidate"; then
            echo "$candidate"
            return
        fi
    done
    echo "Python $version was not found. Install it (uv python install $version," \
        "pyenv install $version, or from python.org), or set PYTHON to its path." >&2
    return 1
}

if ! has_version .venv/bin/python; then
    python=$(find_python)
    "$python" -m venv --clear .venv
fi
.venv/bin/python -m pip install --quiet --editable ".${1:+[$1]}"
