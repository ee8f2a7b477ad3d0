// Package gpu_test runs whymem against doubles of NVIDIA's driver and of torch's native layer.
package gpu_test

import (
	"testing"

	"whymem/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
