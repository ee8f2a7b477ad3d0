package nvml

import _ "embed"

//go:embed bridge/bin/bridge-arm64
var program []byte
