package ledger

import (
	"strings"

	"whymem/internal/record"
)

// Owner is an installed distribution.
type Owner struct {
	Package string `json:"package"`
	Version string `json:"version"`
}

// String is "h5py 3.4.0".
func (o Owner) String() string { return o.Package + " " + o.Version }

// OwnerOfFile returns the distribution that installed a file, or nil.
func (l *Ledger) OwnerOfFile(path string) *Owner {
	_, rest, isInstalled := record.SplitInstalled(path)
	if !isInstalled {
		return nil
	}
	return l.ownerOf(strings.Split(rest, "/"))
}

// OwnerOfModule is OwnerOfFile for the dotted name of a module, or of a type in one.
func (l *Ledger) OwnerOfModule(name string) *Owner { return l.ownerOf(strings.Split(name, ".")) }

func (l *Ledger) ownerOf(path []string) *Owner {
	top, _, _ := strings.Cut(path[0], ".")
	for _, name := range []string{
		l.Distributions[strings.Join(path[:min(len(path), 2)], "/")], l.Distributions[path[0]], l.Distributions[path[0]+".py"], top,
	} {
		if version := l.Packages[name]; name != "" && version != "" {
			return &Owner{name, version}
		}
	}
	return nil
}
