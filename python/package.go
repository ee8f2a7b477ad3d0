package python

import "embed"

// Package is the Python package, for a notebook's kernel whose environment may not have it.
//
//go:embed whymem/*.py
var Package embed.FS
