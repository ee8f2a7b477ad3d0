package nvml

import _ "embed"

//go:embed bridge/bin/bridge-amd64
var program []byte
