package probe

import _ "embed"

//go:embed bin/probe-amd64.so
var library []byte
