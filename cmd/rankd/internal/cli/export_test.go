package cli

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/rankd/rankd/engine/api"
)

func TestEscapeFormula(t *testing.T) {
	for text, expected := range map[string]string{
		"post-1": "post-1", "a=b": "a=b", "=1+1": "'=1+1", "-2": "'-2", "\t@x": "'\t@x", "＝1": "'＝1", "a;=b": "a;'=b", "a\n+b": "a\n'+b",
	} {
		if got := escapeFormula(text); got != expected {
			t.Errorf("%q: got %q, expected %q", text, got, expected)
		}
	}
}

func yieldChunk(chunk []byte) lineChunks {
	return func(yield func([]byte, error) bool) { yield(chunk, nil) }
}

// FuzzEntriesSurviveCSV checks the matcher and the quoting against encoding/json and encoding/csv.
func FuzzEntriesSurviveCSV(f *testing.F) {
	for _, text := range []string{"plain", `a,"b"`, " padded ", "line\nbreak", "=1+1", "＠x", "봄날", "\f-1"} {
		f.Add(text, text)
	}
	f.Fuzz(func(t *testing.T, item, title string) {
		if !utf8.ValidString(item) || strings.Contains(item, "\r\n") { // which csv.Reader normalizes
			t.Skip()
		}
		meta, _ := json.Marshal(map[string]string{"title": title})
		line, _ := json.Marshal(api.Entry{Rank: 1, Item: item, Score: "-2.5", Counts: map[string]int64{"a": 3, "b": 0}, Meta: meta})
		var out bytes.Buffer
		convertErr := convertEntriesToCSV(&out, yieldChunk(bytes.Repeat(append(line, '\n'), 3)), 2)
		records, readErr := csv.NewReader(&out).ReadAll()
		escape := func(text string) string { return formulaStart.ReplaceAllString(text, "$1'$2") }
		row := []string{"1", escape(item), "-2.5", "3", "0", escape(string(meta))}
		expected := [][]string{{"\ufeffrank", "item", "score", "counts.a", "counts.b", "meta"}, row, row}
		if convertErr != nil || readErr != nil || !reflect.DeepEqual(records, expected) {
			t.Errorf("got %q (%v, %v), expected %q", records, convertErr, readErr, expected)
		}
	})
}

func TestConvertEntriesOfOtherShapes(t *testing.T) {
	const lines = `{"rank":1,"item":"a","score":5,"counts":{"x":5}}
{"rank":2,"item":"b","score":1.5e-7,"counts":{"x":4}}
{"rank":3,"item":"c","score":-3,"counts":{"x":3},"meta":{},"new":1}
{"item":"d","rank":4,"score":2,"counts":{"x":2}}
`
	const expected = "\ufeffrank,item,score,counts.x,meta\n1,a,5,5,\n2,b,1.5e-7,4,\n3,c,-3,3,{}\n4,d,2,2,\n"
	var out strings.Builder
	if err := convertEntriesToCSV(&out, yieldChunk([]byte(lines)), 10); err != nil || out.String() != expected {
		t.Errorf("got %q (%v), expected %q", &out, err, expected)
	}
}

func BenchmarkConvertEntriesToCSV(b *testing.B) {
	const rowCount = 10_000
	var lines []byte
	for i := range rowCount {
		lines = fmt.Appendf(lines, `{"rank":%d,"item":"post-%d","score":1234,"counts":{"join":2,"like":74,"view":1002}}`+"\n", 500_000+i, 7*i)
	}
	for b.Loop() {
		if err := convertEntriesToCSV(io.Discard, yieldChunk(lines), rowCount); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.N)*rowCount/b.Elapsed().Seconds(), "rows/s")
}
