package files

import (
	"testing"
)

func TestPatternOf(t *testing.T) {
	for path, want := range map[string]string{
		"/data/data.mdb":                 "/data/data.mdb",
		"/data/scans.h5":                 "/data/scans.h5",
		"/data/shard12.h5":               "/data/shard*.h5",
		"/data/2024/part-00017.parquet":  "/data/*/part-*.parquet",
		"/data/log.1":                    "/data/log.*",
		"/dev/shm/torch_4312_99182733_7": "/dev/shm/torch_*_*_*",
		"/dev/shm/psm_3fa91c0e":          "/dev/shm/psm_*",
		"/dev/shm/psm_fa391c0e":          "/dev/shm/psm_*",
		"/memfd:queue (deleted)":         "/memfd:queue (deleted)",
	} {
		if got := patternOf(path); got != want {
			t.Errorf("patternOf(%s) = %s, want %s", path, got, want)
		}
	}
}
