#!/bin/sh
# Installs the system packages that are missing: for "run", what Taichi links to; for "test", the test tools too;
# for "venv", Debian's Python with its venv module.
set -eu

if [ "$(uname)" != Linux ]; then
    exit 0
fi
packages="libx11-6"
if [ "$1" = test ]; then
    packages="$packages mesa-vulkan-drivers libvulkan1 spirv-cross spirv-tools clang"
elif [ "$1" = venv ]; then
    packages="python3-venv"
fi
if ! command -v apt-get >/dev/null; then
    echo "There is no apt-get here, so make sure that your system has its equivalents of: $packages" >&2
    exit 0
fi

missing=""
for package in $packages; do
    dpkg-query --show --showformat='${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing="$missing $package"
done
if [ -n "$missing" ]; then
    as_root=""
    [ "$(id -u)" = 0 ] || as_root=sudo
    $as_root apt-get update -qq
    # shellcheck disable=SC2086
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
fi
