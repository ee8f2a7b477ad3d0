// Package python holds the one version of the binary and the Python package. It lies here because
// `pip install ./python` can see no other folder.
package python

import (
	_ "embed"
	"strings"
)

//go:embed VERSION
var version string

// Version is the release, in a form that pip accepts.
func Version() string { return strings.TrimSpace(version) }
