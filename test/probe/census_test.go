package probe_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"whymem/internal/capture/probeipc"
	"whymem/test/harness"
)

// These follow the enum of table.h.
const moduleLink, frameLink, interpreterLink, namespaceLink, cStackLink = 1, 2, 3, 4, 6

// A census with these bounds finishes, in one way or the other.
var (
	inPause    = probeipc.CensusBounds{Pause: time.Minute, Work: time.Minute, Scratch: 1 << 30}
	inSnapshot = probeipc.CensusBounds{Pause: time.Minute, Work: time.Minute, Scratch: 1 << 30, AllowsSnapshot: true}
	bothWays   = map[string]probeipc.CensusBounds{"pause": inPause, "snapshot": inSnapshot}
)

var reaches = []string{"unreached", "rooted", "external", "garbage"}

func requestCensus(t *testing.T, of *probeipc.Table, bounds probeipc.CensusBounds) probeipc.Census {
	t.Helper()
	of.RequestCensus(bounds)
	harness.WaitFor(t, "a census", func() bool { return of.Refresh() == nil && of.CensusServed() })
	return of.Header.Census
}

func takeCensus(t *testing.T, of *probeipc.Table, bounds probeipc.CensusBounds) probeipc.Census {
	t.Helper()
	if of.Header.Flags&probeipc.HasCensus == 0 {
		t.Fatalf("Python %s has no census: flags %b", of.Python(), of.Header.Flags)
	}
	census := requestCensus(t, of, bounds)
	if census.Status != probeipc.Complete || (census.IsSnapshot != 0) != bounds.AllowsSnapshot {
		t.Fatalf("the census did not complete: %+v", census)
	}
	return census
}

// steps writes a path as "module(__main__) kept:list bytes", without the dicts and cells that differ by version.
func steps(of *probeipc.Table, links []probeipc.Link, id uint32) []string {
	if id == 0 {
		return nil
	}
	link := links[id]
	path := steps(of, links, link.Parent)
	step := of.CensusText(link.Type)
	switch link.Kind {
	case namespaceLink:
		return path
	case moduleLink:
		step = "module"
	case frameLink:
		step = "frame"
	case interpreterLink:
		step = "interpreter"
	case cStackLink:
		step = "C stack"
	}
	if label := of.CensusText(link.Label); label != "" {
		step += "(" + label[strings.LastIndex(label, ".")+1:] + ")"
	}
	if link.IsFull != 0 {
		step += "(full)"
	}
	edge := of.CensusText(link.Edge)
	if last := len(path) - 1; last >= 0 && strings.HasSuffix(path[last], "cell") {
		edge, path = strings.TrimSuffix(strings.TrimSuffix(path[last], "cell"), ":"), path[:last]
	}
	return append(path, strings.TrimPrefix(edge+":"+step, ":"))
}

// holders takes a census, and describes what holds each group of blocks that the job named on its "ready" line.
// A stale word in native memory can point at any one block that nothing owns, so a quarter of a group may differ.
func holders(t *testing.T, job *job, bounds probeipc.CensusBounds) map[string]string {
	t.Helper()
	var ready struct {
		PID    int
		Blocks map[string][]uint64
	}
	if err := json.Unmarshal([]byte(job.Await("ready")), &ready); err != nil {
		t.Fatal(err)
	}
	of := job.tableOf(ready.PID)
	takeCensus(t, of, bounds)
	links, labels, _ := of.CensusResults()
	blocks := of.Blocks(nil)
	byAddress := map[uint64]string{}
	for _, label := range labels {
		if blocks[label.Slot].Serial != label.Serial {
			continue
		}
		words := append([]string{reaches[label.Reach]}, steps(of, links, label.Link)...)
		root := label.Link
		for root != 0 && links[root].Parent != 0 {
			root = links[root].Parent
		}
		if closer := links[root].Closer; closer != 0 {
			words = slices.Concat(words, []string{"cycle"}, steps(of, links, closer), []string{of.CensusText(links[root].ClosingEdge)})
		}
		byAddress[blocks[label.Slot].Address] = strings.Join(words, " ")
	}
	found := map[string]string{}
	for name, addresses := range ready.Blocks {
		votes := map[string]int{}
		for _, address := range addresses {
			votes[byAddress[address]]++
		}
		found[name] = fmt.Sprint(votes)
		for holder, count := range votes {
			if 4*count >= 3*len(addresses) {
				found[name] = holder
			}
		}
	}
	return found
}

// wantHolders compares with patterns in which * stands for anything.
func wantHolders(t *testing.T, found, want map[string]string) {
	t.Helper()
	for name, pattern := range want {
		if !regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$").MatchString(found[name]) {
			t.Errorf("%s:\n got %s\nwant %s", name, found[name], pattern)
		}
	}
}

func TestCensusNamesHolders(t *testing.T) {
	const global = "rooted module(__main__) "
	want := map[string]string{
		"global":       global + "kept:list bytes",
		"parameter":    global + "passed:list bytes",
		"local":        "rooted frame(main) batch:list bytes",
		"shared local": "rooted frame(main) gallery:Plain photo:bytes",
		"temporary":    "rooted frame(main) *list bytes",
		"closure":      global + "closure:function(inner) __closure__:tuple bytes",
		"attribute":    global + "plain:Plain photo:bytes",
		"__dict__":     global + "with_dict:Plain photo:bytes",
		"__slots__":    global + "slotted:Slotted photo:bytes",
		"class":        global + "Registry:type(Registry) entries:list bytes",
		"deque":        global + "recent:collections.deque bytes",
		"full deque":   global + "latest:collections.deque(full) bytes",
		"dict":         global + "by_name:dict bytes",
		"lru_cache":    global + "cached:functools._lru_cache_wrapper *bytes",
		"thread local": global + "per_thread:_thread._local *bytes",
		"atexit":       "rooted *bytes",
		"generator":    global + "generator:generator(produce) *bytes",
		"coroutine":    global + "coroutine:coroutine(serve) *bytes",
		"garbage":      "garbage Node photo:bytes cycle Node peer:Peer owner",
		"list(map())":  "rooted C stack list bytes",
		"leaked list":  "external list bytes",
		"leaked bytes": "external bytes",
		"malloc":       "unreached",
	}
	eachPython(t, withCensus, func(t *testing.T, python string) {
		for _, mode := range []string{"plain", "frozen", "forked", "joining"} {
			t.Run(mode, func(t *testing.T) {
				job := start(t, python, harness.Testdata("holders.py"), mode)
				want := maps.Clone(want)
				if mode == "joining" {
					want["list(map())"] = "* list bytes" // only the C stack of the thread that serves the census is known
				}
				for _, bounds := range bothWays {
					wantHolders(t, holders(t, job, bounds), want)
				}
				job.finish()
			})
		}
	})
}

func TestCensusChangesNothing(t *testing.T) {
	eachPython(t, withCensus, func(t *testing.T, python string) {
		job := start(t, python, harness.Testdata("untouched.py"))
		// The job prints "ready" after its first readings, and takes the second only when told to finish.
		for _, bounds := range bothWays {
			wantHolders(t, holders(t, job, bounds), map[string]string{
				"live":    "rooted module(__main__) live:Resource payload:bytes",
				"garbage": "garbage Resource payload:bytes cycle Resource itself",
			})
		}
		if _, got, _ := strings.Cut(job.finish(), "\n"); got != "changed []\nran []\nthen ['callback', 'finalizer']\n" {
			t.Errorf("got %q", got)
		}
	})
}

func TestCensusKeepsToItsBounds(t *testing.T) {
	eachPython(t, withCensus, func(t *testing.T, python string) {
		job := start(t, python, harness.Testdata("wide.py"))
		job.Await("ready")
		of := job.table()
		for way, bounds := range bothWays {
			bounds.Scratch = 200_000
			if census := requestCensus(t, of, bounds); census.Status != probeipc.OutOfMemory || census.ScratchBytes > 200_000 {
				t.Errorf("in a %s with 200 kB of scratch: %+v", way, census)
			}
		}
		// A busy machine can lengthen any one pause, but not all of them.
		whole, shortest, hurried := time.Duration(takeCensus(t, of, inPause).PauseNanoseconds), time.Hour, inPause
		hurried.Pause = 10 * time.Millisecond
		for range 5 {
			census := requestCensus(t, of, hurried)
			_, labels, _ := of.CensusResults()
			if shortest = min(shortest, time.Duration(census.PauseNanoseconds)); census.Status != probeipc.OutOfTime || len(labels) != 0 {
				t.Errorf("with 10 ms, where all of it takes %v: %+v", whole, census)
			}
		}
		if shortest > 25*time.Millisecond {
			t.Errorf("a census that may take 10 ms took %v", shortest)
		}
		job.finish()
	})
}
