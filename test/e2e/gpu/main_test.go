// Package gpu_test runs whymem against a double of NVML, which has the faults of real drivers.
package gpu_test

import (
	"testing"

	"whymem/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
