#!/bin/sh
# Makes the virtual environment $1, with the interpreter $2 or else the first that Taichi has wheels for.
set -eu

suitable() {
    "$1" -c 'import ensurepip, sys; sys.exit(not (3, 10) <= sys.version_info[:2] <= (3, 13))' 2>/dev/null
}

try_all() {
    for python in ${2:-python3.11 python3.12 python3.13 python3.10 python3}; do
        if suitable "$python"; then
            exec "$python" -m venv --clear "$1"
        fi
    done
}

try_all "$@"
if [ $# -lt 2 ]; then
    sh "$(dirname "$0")/install_system_packages.sh" venv
    if command -v brew >/dev/null; then
        brew install python@3.13
    fi
    try_all "$@"
fi
echo "tiops needs Python 3.10 to 3.13 with its venv module. Install one, or name it: make PYTHON=/path/to/python" >&2
exit 1
