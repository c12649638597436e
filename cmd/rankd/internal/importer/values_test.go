package importer

import (
	"fmt"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/rankd/rankd/engine/api"
)

const invalid = "invalid"

func formatResult(result any, err error) string {
	if err != nil {
		return invalid
	}
	return fmt.Sprint(result)
}

// numberCases gives, for each text, its count in a file with commas and with semicolons, and then its value likewise.
var numberCases = map[string][4]string{
	"0": {"0", "0", "0", "0"}, "-0": {"0", "0", "0", "0"}, "012": {"12", "12", "12", "12"}, "12.0": {"12", "12", "12", "12"}, "12,0": {invalid, "12", invalid, "12"},
	"1.2E+03": {"1200", "1200", "1200", "1200"}, "1 200": {"1200", "1200", "1200", "1200"}, "1,200.00": {"1200", "1200", "1200", "1200"},
	"1,200": {"1200", invalid, invalid, invalid}, "1.200": {invalid, invalid, "1.2", invalid}, "0.125": {invalid, invalid, "0.125", "0.125"},
	"-1.234,50": {invalid, invalid, invalid, "-1234.5"}, "13.5": {invalid, invalid, "13.5", "13.5"}, "\u22123.25": {invalid, invalid, "-3.25", "-3.25"},
	"1000000001": {invalid, invalid, "1000000001", "1000000001"}, "8999999999999.999999": {invalid, invalid, "8999999999999.999999", "8999999999999.999999"},
	"1e13": {invalid, invalid, invalid, invalid}, "0.30000000000000004": {invalid, invalid, invalid, invalid}, "1,2,3": {invalid, invalid, invalid, invalid},
	"NaN": {invalid, invalid, invalid, invalid}, "0x10": {invalid, invalid, invalid, invalid}, "1_0": {invalid, invalid, invalid, invalid}, "１２": {invalid, invalid, invalid, invalid},
}

func TestNumbers(t *testing.T) {
	for text, expected := range numberCases {
		comma, semicolon := numberFormat{}, numberFormat{mayUseComma: true}
		got := [...]string{
			formatResult(comma.parseCount(text)), formatResult(semicolon.parseCount(text)),
			formatResult(comma.parseValue(text)), formatResult(semicolon.parseValue(text)),
		}
		if got != expected {
			t.Errorf("%q: got %q, expected %q", text, got, expected)
		}
	}
	for mark, expected := range map[string]string{".": "1.2", ",": "1200"} {
		if got := formatResult(numberFormat{decimalMark: mark}.parseValue("1.200")); got != expected {
			t.Errorf("with the decimal mark %s: got %s, expected %s", mark, got, expected)
		}
	}
}

func TestDecimalMarkLeavesJSONNumbers(t *testing.T) {
	b := newTestBoard(t, viewsDefinition)
	mustImport(t, b, `[{"item":"a","count":2.000},{"item":"b","count":"2.000"}]`, Options{DecimalMark: ",", Date: "2025-03-01"})
	b.requireRanking(t, "b=2000 a=2")
}

// A value that is accepted is in its shortest form, and equals what math/big reads.
func FuzzNumber(f *testing.F) {
	for text := range numberCases {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		value, err := numberFormat{}.parseValue(text)
		if err != nil {
			return
		}
		if again, err := (numberFormat{".", true}).parseValue(value); err != nil || again != value {
			t.Errorf("%q is %s, and then %s, %v", text, value, again, err)
		}
		parsed, _ := new(big.Rat).SetString(value)
		if expected, isPlain := new(big.Rat).SetString(text); isPlain && expected.Cmp(parsed) != 0 {
			t.Errorf("%q is %s", text, value)
		}
	})
}

var tagCases = map[string]string{
	"a, b|a": `["a" "b"]`, "[untitled]": `["[untitled]"]`, `["a",7,null]`: `["a" "7"]`, "[]": "[]", "{}": "[]", "[true]": invalid, "[a, b]": invalid,
	"{NULL}": "unchanged", `{"NULL",NULL,"a,\"b\\"}`: `["NULL" "a,\"b\\"]`, "{{a},{b}}": invalid, "a,NaN": invalid,
}

func TestTags(t *testing.T) {
	for text, expected := range tagCases {
		tags, err := parseTags(text, &Options{TagSeparators: ",;|"})
		got := formatResult(fmt.Sprintf("%q", tags), err)
		if tags == nil && err == nil {
			got = "unchanged"
		}
		if got != expected {
			t.Errorf("%s: got %s, expected %s", text, got, expected)
		}
	}
}

func FuzzTags(f *testing.F) {
	for text := range tagCases {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		tags, _ := parseTags(strings.ToValidUTF8(text, ""), &Options{TagSeparators: ",;|"})
		for i, tag := range tags {
			if problem := api.CheckText("tag", []byte(tag)); problem != "" || i >= api.MaxTags {
				t.Errorf("%q gives %d tags: %s", text, len(tags), problem)
			}
		}
	})
}

func TestValuesAndDimensions(t *testing.T) {
	const file = "item,at,amount,units,country\nlamp,2025-03-01,6,2,KR\nlamp,2025-03-01,-1.0,1,US\nmug,2025-03-01,13.5,1,\n"
	b := newTestBoard(t, `{"timezone": "UTC", "windows": ["all"], "aggregate": "sum", "dimensions": ["country"]}`)
	_, err := importText(t, b, file, Options{})
	requireError(t, err, api.ErrInvalid, "--value")
	opt := Options{Value: "amount", Count: new("units"), Dimensions: []string{"country=country"}}
	_, err = importText(t, b, file+"mug,2025-03-02,,1,KR\nmug,2025-03-02,5,0,KR\n", opt)
	requireError(t, err, api.ErrInvalid, "line 5: the value is missing", "line 6: the count is 0")
	mustImport(t, b, file, opt)
	mustImport(t, b, "item,at,amount,units,country\nmug,2025-03-01,13.50,1,\nmug,2025-03-02,1,1,\n", opt)
	b.requireRanking(t, "mug=14.5 lamp=5")
	page, err := b.Top(t.Context(), api.Query{Dimension: "country:KR"})
	if err != nil || len(page.Entries) != 1 || page.Entries[0].Score != "6" || page.Entries[0].Counts["value"] != 2 {
		t.Errorf("got %+v, %v", page, err)
	}
	_, err = importText(t, b, "item,at,amount,units,country\nmug,2025-03-02,2,1,\n", opt)
	requireError(t, err, api.ErrConflict, "--allow-overlap")
}

func TestItemsCreatedAt(t *testing.T) {
	b := newTestBoard(t, viewsDefinition)
	_, err := Items(t.Context(), b, strings.NewReader("item,created_at\na,01/02/2025\nb,13/02/2025\n"), withDefaults(Options{}))
	item, readErr := b.Item(t.Context(), "a", api.ItemQuery{})
	if expected := time.Date(2025, 1, 31, 15, 0, 0, 0, time.UTC); err != nil || readErr != nil || !item.CreatedAt.Equal(expected) {
		t.Errorf("got %v, %v, %v", item.CreatedAt, err, readErr)
	}
}
