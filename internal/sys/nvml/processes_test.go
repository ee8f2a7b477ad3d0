package nvml

import "testing"

func TestWhichDriversGiveHostPIDs(t *testing.T) {
	for version, want := range map[string]bool{"": true, "470.256.02": true, "535.104.12": true, "535.113.01": false, "545.23": false} {
		if got := GivesHostPIDs(version); got != want {
			t.Errorf("%q: got %v", version, got)
		}
	}
}
