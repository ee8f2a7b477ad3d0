package load

import (
	"testing"
	"time"

	"whymem/internal/record"
)

func TestARecordingFromAnotherMachineRunsWhileItIsFresh(t *testing.T) {
	started := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	recording := &record.Recording{Header: record.Header{Started: started}, LastTick: record.Tick{Time: 3600}}
	for behind, want := range map[time.Duration]bool{2 * time.Second: true, 5 * time.Minute: false} {
		if got := IsFresh(recording, started.Add(time.Hour+behind)); got != want {
			t.Errorf("%v behind: fresh is %v, want %v", behind, got, want)
		}
	}
}
