package record

import (
	"bytes"
	"strconv"
)

// Samples and ticks are nearly all of a recording, and encoding/json takes several times as long over them as this file.
// It reads only the exact form that we write. Anything else, such as a newer whymem's fields, goes the slow way.

type scanner struct {
	text   []byte
	at     int
	failed bool
}

func (s *scanner) take(letter byte) bool {
	if s.at == len(s.text) || s.text[s.at] != letter {
		return false
	}
	s.at++
	return true
}

func (s *scanner) need(letter byte) {
	if !s.take(letter) {
		s.failed = true
	}
}

func (s *scanner) takeAll(prefix string) bool {
	found := bytes.HasPrefix(s.text[s.at:], []byte(prefix))
	if found {
		s.at += len(prefix)
	}
	return found
}

// word is a string without escapes, which is all that keys and kinds are.
func (s *scanner) word() []byte {
	s.need('"')
	start, end := s.at, s.at
	for end < len(s.text) && s.text[end] != '"' {
		end++
	}
	s.at = end
	s.need('"')
	return s.text[start:end]
}

func (s *scanner) digits() (value int64) {
	const maxDigits = 18
	start, end := s.at, s.at
	for ; end < len(s.text) && s.text[end]-'0' <= 9; end++ {
		value = value*10 + int64(s.text[end]-'0')
	}
	s.at, s.failed = end, s.failed || end == start || end-start > maxDigits
	return value
}

// whole fails on a leading zero, as JSON does.
func (s *scanner) whole() int64 {
	if s.take('0') {
		return 0
	}
	return s.digits()
}

func (s *scanner) integer() int64 {
	if s.take('-') {
		return -s.whole()
	}
	return s.whole()
}

func (s *scanner) decimal() float64 {
	start := s.at
	s.whole()
	if s.take('.') {
		s.digits()
	}
	value, err := strconv.ParseFloat(string(s.text[start:s.at]), 64)
	s.failed = s.failed || err != nil
	return value
}

// object calls field for each key, with the scanner at its value. field reports whether it knew the key.
func (s *scanner) object(field func(key []byte) bool) {
	s.need('{')
	for more := true; more && !s.failed; more = s.take(',') {
		key := s.word()
		s.need(':')
		if !s.failed && !field(key) {
			s.failed = true
		}
	}
	s.need('}')
}

// list reads a list that is not empty. The items gather in scratch, so that the result is allocated once.
func list[T any](s *scanner, scratch *[]T, earlier []T, field func(item *T, key []byte) bool) []T {
	s.need('[')
	items := (*scratch)[:0]
	for more := true; more && !s.failed; more = s.take(',') {
		items = append(items, *new(T))
		s.object(func(key []byte) bool { return field(&items[len(items)-1], key) })
	}
	s.need(']')
	*scratch, s.failed = items, s.failed || earlier != nil
	return append([]T(nil), items...)
}

// fastReader holds the scratch lists.
type fastReader struct {
	scanner
	usages  []Usage
	amounts []Amount
	files   []FileUsage
}

// line reports whether it could read the text.
func (f *fastReader) line(text []byte) (line Line, ok bool) {
	f.scanner = scanner{text: text}
	switch {
	case f.takeAll(`{"tick":{"t":`):
		line.Tick = &Tick{Time: f.decimal()}
		f.failed = f.failed || !f.takeAll(`,"rss":`)
		line.Tick.RSS = f.integer()
		f.need('}')
	case f.takeAll(`{"sample":`):
		line.Sample = &Sample{}
		f.object(func(key []byte) bool { return f.sampleField(line.Sample, key) })
	default:
		return Line{}, false
	}
	return line, !f.failed && string(text[f.at:]) == "}\n"
}

func (f *fastReader) sampleField(s *Sample, key []byte) bool {
	switch string(key) {
	case "t":
		s.Time = f.decimal()
	case "processes":
		s.Processes = list(&f.scanner, &f.usages, s.Processes, f.usageField)
	case "files":
		s.Files = list(&f.scanner, &f.files, s.Files, f.fileField)
	case "available":
		s.Available = f.integer()
	case "shm_used":
		s.ShmUsed = f.integer()
	case "charged":
		s.Charged = f.integer()
	case "reclaimable":
		s.Reclaimable = f.integer()
	case "oom_kills":
		s.OOMKills = f.integer()
	default:
		return false
	}
	return true
}

func (f *fastReader) usageField(u *Usage, key []byte) bool {
	var field *int64
	switch string(key) {
	case "id":
		u.ID = int(f.integer())
	case "threads":
		u.Threads = int(f.integer())
	case "running":
		u.Running = StackID(f.integer())
	case "arena_use":
		u.ArenaUse = f.decimal()
	case "heap":
		u.Heap = list(&f.scanner, &f.amounts, u.Heap, f.amountField)
	case "anon":
		field = &u.Anon
	case "file":
		field = &u.File
	case "shmem":
		field = &u.Shmem
	case "swap":
		field = &u.Swap
	case "tables":
		field = &u.Tables
	case "cpu":
		field = &u.CPU
	case "faults":
		field = &u.Faults
	case "steps":
		field = &u.Steps
	case "burst":
		field = &u.Burst
	case "inherited":
		field = &u.Inherited
	case "copied":
		field = &u.Copied
	case "copied_at":
		field = &u.CopiedAt
	case "outside":
		field = &u.Outside
	default:
		return false
	}
	if field != nil {
		*field = f.integer()
	}
	return true
}

var allKinds = []Kind{Malloc, Small, Mapped, Arena, ThreadStack, Static}

func (f *fastReader) amountField(a *Amount, key []byte) bool {
	switch string(key) {
	case "kind":
		word := f.word()
		for _, a.Kind = range allKinds {
			if string(a.Kind) == string(word) {
				return true
			}
		}
		return false
	case "stack":
		a.Stack = StackID(f.integer())
	case "thread":
		a.Thread = StackID(f.integer())
	case "bytes":
		a.Bytes = f.integer()
	case "count":
		a.Count = int(f.integer())
	default:
		return false
	}
	return true
}

func (f *fastReader) fileField(u *FileUsage, key []byte) bool {
	switch string(key) {
	case "id":
		u.ID = int(f.integer())
	case "bytes":
		u.Bytes = f.integer()
	case "summed":
		u.Summed = f.integer()
	case "count":
		u.Count = int(f.integer())
	default:
		return false
	}
	return true
}
