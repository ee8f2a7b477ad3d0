#!/bin/sh
# Builds the probe for both architectures into $1 (default: bin). The same zig gives the same bytes.
# Further arguments go to the compiler.
set -eu
out=$(realpath -m "${1:-$(dirname "$0")/bin}")
[ $# = 0 ] || shift
cd "$(dirname "$0")"
mkdir -p "$out"
# zig's cache does not see the file that #embed names, and so must be told when it changes.
agent=$(cksum <agent.py | tr ' ' _)
for target in x86_64:amd64 aarch64:arm64; do
    "${ZIG:-zig}" cc -target "${target%:*}-linux-gnu.2.17" -std=gnu23 -O2 -s -fPIC -shared -fvisibility=hidden \
        -fno-builtin -fno-strict-aliasing -Wall -Wextra -Werror -Wl,-z,now -DAGENT_VERSION="$agent" \
        -o "$out/probe-${target#*:}.so" -Isrc src/*/*.c "$@"
    chmod 644 "$out/probe-${target#*:}.so"
done
