package remedy

import (
	"strings"
	"testing"
)

func TestExpandableSegmentsKeepsTheJobsOwnOptions(t *testing.T) {
	set, err := Parse([]string{"expandable-segments"})
	if err != nil {
		t.Fatal(err)
	}
	for before, want := range map[string]string{
		"": "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True",
		"PYTORCH_CUDA_ALLOC_CONF=max_split_size_mb:128,":          "PYTORCH_CUDA_ALLOC_CONF=max_split_size_mb:128,expandable_segments:True",
		"PYTORCH_CUDA_ALLOC_CONF=expandable_segments:False,a:[1]": "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True,a:[1]",
		"PYTORCH_ALLOC_CONF=a:1":                                  "PYTORCH_ALLOC_CONF=a:1,expandable_segments:True PYTORCH_CUDA_ALLOC_CONF=a:1,expandable_segments:True",
	} {
		if after, _ := set.Environment(strings.Fields(before)); strings.Join(after, " ") != want {
			t.Errorf("%q became %q, want %q", before, after, want)
		}
	}
}
