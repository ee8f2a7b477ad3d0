#!/bin/sh
# Builds the bridge for both architectures into $1 (default: bin). The same zig gives the same bytes.
set -eu
out=$(realpath -m "${1:-$(dirname "$0")/bin}")
cd "$(dirname "$0")"
mkdir -p "$out"
for target in x86_64:amd64 aarch64:arm64; do
    "${ZIG:-zig}" cc -target "${target%:*}-linux-gnu.2.17" -std=gnu23 -O2 -s -fPIE -pie -Wall -Wextra -Werror \
        -o "$out/bridge-${target#*:}" bridge.c -ldl -lpthread
    chmod 644 "$out/bridge-${target#*:}"
done
