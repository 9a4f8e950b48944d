#!/bin/sh
# The first half of `make setup`: check the system packages, and create .venv with this package.
set -eu
PYTHON=${PYTHON:-python3}
missing=

# need PACKAGE COMMAND...: note the Debian package as missing unless the command succeeds.
need() {
    package=$1
    shift
    "$@" >/dev/null 2>&1 || missing="$missing $package"
}

stop_if_missing() {
    [ -z "$missing" ] && return
    echo "Missing system packages:$missing. On Debian or Ubuntu: sudo apt install$missing" >&2
    exit 1
}

need python3 "$PYTHON" --version
stop_if_missing
"$PYTHON" -c 'import sys; sys.exit(sys.version_info < (3, 10))' || {
    echo "$("$PYTHON" --version) is too old. Name Python 3.10 or later: make PYTHON=python3.14" >&2
    exit 1
}
need python3-venv "$PYTHON" -c 'import ensurepip'
has_wheels=$("$PYTHON" "$(dirname "$0")/ros_wheels.py")
if [ "$has_wheels" = True ]; then
    need g++ c++ --version
    need cmake cmake --version
    need python3-dev test -f "$("$PYTHON" -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h"
fi
stop_if_missing

echo "Setting up .venv; this takes a minute or two."
"$PYTHON" -m venv .venv
.venv/bin/pip install --quiet --no-compile --disable-pip-version-check --editable .
