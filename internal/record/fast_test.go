package record

import (
	"encoding/json"
	"reflect"
	"testing"
)

// filled gives every field below a value a different content, so that a field which fast.go lacks fails the test.
func filled(value reflect.Value, next *int64) {
	*next++
	switch value.Kind() {
	case reflect.Struct:
		for i := range value.NumField() {
			filled(value.Field(i), next)
		}
	case reflect.Slice:
		value.Set(reflect.MakeSlice(value.Type(), 2, 2))
		filled(value.Index(0), next)
		filled(value.Index(1), next)
	case reflect.String:
		value.SetString(string(allKinds[int(*next)%len(allKinds)]))
	case reflect.Float64:
		value.SetFloat(float64(*next) / 1000)
	default:
		value.SetInt(*next * (1 - *next%2*2))
	}
}

func fullLines() (lines [][]byte) {
	var sample Sample
	filled(reflect.ValueOf(&sample).Elem(), new(int64))
	for _, line := range []Line{{Sample: &sample}, {Tick: &Tick{Time: 86400.25, RSS: 1 << 40}}} {
		text, _ := json.Marshal(line)
		lines = append(lines, append(text, '\n'))
	}
	return lines
}

func TestWhatWeWriteIsReadTheFastWay(t *testing.T) {
	for _, text := range fullLines() {
		if _, ok := new(fastReader).line(text); !ok {
			t.Errorf("not %s", text)
		}
	}
}

func FuzzTheFastWayReadsAsJSONDoes(f *testing.F) {
	for _, text := range fullLines() {
		f.Add(text)
	}
	for _, text := range []string{`{"t":01}`, `{"t":1.}`, `{"t":1e3}`, `{"processes":[]}`, `{"t":1,"new":2}`, `{"files":[{"id":1}],"files":[{"bytes":2}]}`} {
		f.Add([]byte(`{"sample":` + text + "}\n"))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var want Line
		if got, ok := new(fastReader).line(text); ok && (json.Unmarshal(text, &want) != nil || !reflect.DeepEqual(got, want)) {
			t.Errorf("%s gives %+v, want %+v", text, got.Sample, want.Sample)
		}
	})
}
