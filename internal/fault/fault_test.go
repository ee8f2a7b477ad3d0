package fault

import (
	"strings"
	"testing"
)

func TestOnlyAPanicBecomesAnError(t *testing.T) {
	try := func(work func()) (err error) {
		defer Handle(func(fault error) { err = fault })
		work()
		return nil
	}
	if err := try(func() { panic("no such slot") }); err == nil || !strings.HasSuffix(err.Error(), ": no such slot") {
		t.Errorf("a panic gave %v", err)
	}
	if err := try(func() {}); err != nil {
		t.Errorf("no panic gave %v", err)
	}
}
