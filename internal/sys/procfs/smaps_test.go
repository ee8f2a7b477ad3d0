package procfs

import "testing"

func TestOvercount(t *testing.T) {
	got, err := fixture(map[string]string{"smaps_rollup": "Pss: 90 kB\nPss_Anon: 70 kB\nAnonymous: 200 kB\nLazyFree: 8 kB\n"}).Process(1).Overcount()
	wantEqual(t, got, err, Overcount{Anon: 130 << 10, Lazy: 8 << 10, Files: 20 << 10})
	const heap, library = "Rss: 100 kB\nPss: 25 kB\nAnonymous: 100 kB\n", "Rss: 60 kB\nPss: 30 kB\nAnonymous: 0 kB\n"
	got, err = fixture(map[string]string{"smaps": heap + library + "Rss: 0 kB\nAnonymous: 0 kB\n"}).Process(1).Overcount()
	wantEqual(t, got, err, Overcount{Anon: 75 << 10, Files: 30 << 10})
}
