package ledger

import (
	"testing"

	"whymem/internal/record"
)

func TestOriginOf(t *testing.T) {
	const torch = "/env/lib/python3.12/site-packages/torch/"
	frames := record.Frames{
		1: {ID: 1, File: "/src/train.py", Line: 3},
		2: {ID: 2, Parent: 1, File: "<frozen importlib>"},
		3: {ID: 3, Parent: 2, File: "/src/model.py", Line: 9},
		4: {ID: 4, Parent: 3, File: "<frozen importlib>"},
		5: {ID: 5, Parent: 4, File: torch + "__init__.py", Line: 1},
		6: {ID: 6, Parent: 1, File: torch + "optim/adam.py", Line: 50},
		7: {ID: 7, File: torch + "utils/pin.py", Line: 20},
	}
	for name, c := range map[string]struct {
		stack, starter  record.StackID
		site, module    string
		inLibraryImport bool
	}{
		"a call into a library":            {6, 0, "train.py:3", "", false},
		"the user's module being imported": {3, 0, "model.py:9", "model", false},
		"a library that it imports":        {5, 0, "model.py:9", "torch", true},
		"a library's thread":               {7, 6, "train.py:3", "", false},
		"no code of the user's at all":     {7, 0, "torch/utils/pin.py:20", "", false},
	} {
		origin, inLibraryImport := OriginOf(frames, c.stack, c.starter)
		if origin.Site.String() != c.site || origin.Import != c.module || inLibraryImport != c.inLibraryImport {
			t.Errorf("%s: got %v, %q, %v", name, origin.Site, origin.Import, inLibraryImport)
		}
	}
}
