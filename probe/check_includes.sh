#!/bin/sh
# Checks that includes go one way: between the folders of src, and between the files of the census.
set -eu
cd "$(dirname "$0")/src"
may_include() {
    ! grep -nE '#include ".*/' "$1"/* | grep -vE "\"($2)/" || { echo "probe/src/$1 may not include that" >&2; exit 1; }
}
may_include core core
may_include python core
may_include census 'core|python'
may_include cuda 'core|python'
may_include remedies 'core|python'
may_include hooks 'core|python|census|cuda|remedies'
may_include inject 'core|hooks'
# tsort fails on a cycle. A .c file and its header count as one.
grep '#include "' census/* | sed -E 's|census/(\w+)\.[ch]:#include "(.*)\.h".*|\1 \2|' | tsort >/dev/null
