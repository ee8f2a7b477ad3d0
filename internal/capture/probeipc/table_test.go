package probeipc

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"unsafe"
)

const tableSize = int(unsafe.Sizeof(layout{}))

func tableOf(t *testing.T, content []byte) *Table {
	t.Helper()
	path := filepath.Join(t.TempDir(), "table")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	table := &Table{file: file}
	t.Cleanup(table.Close)
	return table
}

func TestForeignContentIsRefused(t *testing.T) {
	for _, content := range [][]byte{nil, []byte("wmtable1"), bytes.Repeat([]byte{0xff}, 4096)} {
		if table := tableOf(t, content); table.Refresh() == nil || table.Header != (Header{}) {
			t.Errorf("%d foreign bytes gave the header %+v", len(content), table.Header)
		}
	}
}

func TestCorruptTableIsReadWithinBounds(t *testing.T) {
	noise := make([]byte, tableSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	ones := bytes.Repeat([]byte{0xff}, tableSize)
	for name, content := range map[string][]byte{"noise": noise, "ones": ones, "cut short": ones[:4096]} {
		t.Run(name, func(t *testing.T) {
			binary.NativeEndian.PutUint64(content, magic)
			table := tableOf(t, content)
			if err := table.Refresh(); err != nil {
				t.Fatal(err)
			}
			links, labels, _ := table.CensusResults()
			events := table.NewEvents()
			for what, sizes := range map[string][2]int{
				"blocks": {len(table.Blocks(nil)), maxBlocks}, "links": {len(links), maxLinks},
				"labels": {len(labels), maxLabels}, "events": {len(events), maxEvents}, "freed": {len(table.Freed()), maxFreed},
				"text": {len(table.Text(maxText - 1)), maxName}, "version": {len(table.Python()), 32},
			} {
				want := sizes[1]
				if len(content) < tableSize && what != "version" {
					want = 0
				}
				if sizes[0] > want {
					t.Errorf("%d %s, want at most %d", sizes[0], what, want)
				}
			}
			if len(table.NewEvents()) != 0 || len(table.AbovePresent()) > maxNodes || table.Text(maxText) != "" {
				t.Error("read events twice, or past the end of the nodes or the text")
			}
			for _, id := range []uint32{0, 1, maxNodes - 1, maxNodes, 1<<32 - 1} {
				if node, ok := table.Node(id); ok {
					t.Errorf("node %d was accepted with the parent %d", id, node.Parent)
				}
			}
		})
	}
}
