package libraries

import (
	"slices"
	"strings"

	"whymem/internal/record"
)

// pytestPackages run the tests, and keep their reports, output, warnings and logs.
var pytestPackages = []string{"_pytest", "pytest", "pluggy", "xdist", "execnet", "whymem"}

func isPytestModule(name string) bool {
	top, _, _ := strings.Cut(name, ".")
	return slices.Contains(pytestPackages, top)
}

// IsPytestFrame reports whether a frame is of pytest's own code.
func IsPytestFrame(frame record.Frame) bool {
	_, rest, isInstalled := frame.Installed()
	top, _, _ := strings.Cut(rest, "/")
	return isInstalled && isPytestModule(top)
}

// PytestRole says for whom pytest keeps an object.
type PytestRole int

// The roles.
const (
	NotPytests   PytestRole = iota
	ForItself               // a report, captured output, the last failure's traceback
	FixtureValue            // until the fixture's teardown
	TestInstance            // the self of a test's method
)

var pytestAttributes = map[string]PytestRole{
	"cached_result": FixtureValue, "funcargs": FixtureValue, "_finalizers": FixtureValue,
	"_instance": TestInstance, "_obj": TestInstance, "_testcase": TestInstance,
}

// PytestRoleIn finds the last of pytest's objects in a path, and says for whom that keeps the rest, which begins at from.
func PytestRoleIn(path []record.Link) (role PytestRole, last, from int) {
	if len(path) > 1 && path[0].Label == "sys" && strings.HasPrefix(path[1].Edge, "last_") {
		return ForItself, 0, 1
	}
	isPytests := func(link record.Link) bool {
		return isPytestModule(link.Module) || link.Kind == record.ModuleLink && isPytestModule(link.Label)
	}
	// Many of pytest's objects under another module's global are that module's collection, such as one of errors.
	first := slices.IndexFunc(path, isPytests)
	if first < 0 || first > 0 && path[0].Kind == record.ModuleLink && path[first].Count > 1 && path[0].Label != "logging" {
		return NotPytests, 0, 0
	}
	for at, link := range path {
		if isPytests(link) {
			last = at
		}
	}
	from = last + 1
	if from < len(path) && path[from].Kind == record.NamespaceLink {
		from++
	}
	if from < len(path) && pytestAttributes[path[from].Edge] != NotPytests {
		return pytestAttributes[path[from].Edge], last, from
	}
	return ForItself, last, from
}

// KeptInstances is the mechanism behind a TestInstance.
var KeptInstances = Mechanism{
	Summary: "pytest keeps each test's self to the end of the run, with its attributes",
	Advice:  "delete the attribute in the teardown, or get the object from a fixture",
}
