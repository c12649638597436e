package formula

import (
	"math"
	"math/rand/v2"
	"reflect"
	"strconv"
	"strings"
	"testing"
)

var (
	testTypes = []string{"up", "down", "a-b", "in"}
	allInputs = Inputs{Counts: true, Previous: true}
)

const hackerNewsSource = "(count.up - count.down) / pow(age_hours + 2, 1.8)"

type testRow struct{ score, previous, createdAt, ageHours, up, down, ab, in float64 }

func generateColumns(rowCount int) (*Columns, []testRow) {
	random := rand.New(rand.NewPCG(1, 1))
	generateColumn := func(limit int, scale float64) []float64 {
		column := make([]float64, rowCount)
		for i := range column {
			column[i] = float64(random.IntN(limit)) * scale
		}
		return column
	}
	c := &Columns{
		Score: generateColumn(5, 1), Previous: generateColumn(5, 1), CreatedAt: generateColumn(2e9, 1), AgeHours: generateColumn(1e6, 1.0/3600),
		Counts: [][]float64{generateColumn(1000, 1), generateColumn(20, 1), generateColumn(3, 1), generateColumn(3, 1)},
	}
	rows := make([]testRow, rowCount)
	for i := range rows {
		rows[i] = testRow{c.Score[i], c.Previous[i], c.CreatedAt[i], c.AgeHours[i], c.Counts[0][i], c.Counts[1][i], c.Counts[2][i], c.Counts[3][i]}
	}
	return c, rows
}

func mustCompile(tb testing.TB, source string) *Program {
	tb.Helper()
	program, err := Compile(source, testTypes, allInputs)
	if err != nil {
		tb.Fatalf("%s: %v", source, err)
	}
	return program
}

func choose(test bool, ifTrue, ifFalse float64) float64 {
	if test {
		return ifTrue
	}
	return ifFalse
}

func isSameFloat(a, b float64) bool { return a == b || math.IsNaN(a) && math.IsNaN(b) }

func TestEvaluateMatchesGo(t *testing.T) {
	deepSource := strings.Repeat("1<0?1:", 165) + "score"
	columns, rows := generateColumns(1000)
	for source, evaluate := range map[string]func(r testRow) float64{
		hackerNewsSource: func(r testRow) float64 { return (r.up - r.down) / math.Pow(r.ageHours+2, 1.8) },
		"(score - previous) / sqrt(previous + 1)":     func(r testRow) float64 { return (r.score - r.previous) / math.Sqrt(r.previous+1) },
		`count.in >= 1 ? count["a-b"] / count.in : 0`: func(r testRow) float64 { return choose(r.in >= 1, r.ab/r.in, 0) },
		"1 / 2 + -score * +3 - 1e3":                   func(r testRow) float64 { return 0.5 - r.score*3 - 1000 },
		"score / previous":                            func(r testRow) float64 { return r.score / r.previous },
		"min(score, previous, 3) - max(score, .5)":    func(r testRow) float64 { return min(r.score, r.previous, 3) - max(r.score, 0.5) },
		"exp(-abs(score - 2)) + log(created_at)":      func(r testRow) float64 { return math.Exp(-math.Abs(r.score-2)) + math.Log(r.createdAt) },
		"log10(pow(10, score * 3)) + log10(2)":        func(r testRow) float64 { return r.score*3 + math.Log10(2) },
		"score < 1 || score > 2 && previous != 3 ? 1 : previous <= 1 ? 2 : previous == 2 ? 3 : 4": func(r testRow) float64 {
			return choose(r.score < 1 || r.score > 2 && r.previous != 3, 1, choose(r.previous <= 1, 2, choose(r.previous == 2, 3, 4)))
		},
		deepSource: func(r testRow) float64 { return r.score },
	} {
		program, results := mustCompile(t, source), make([]float64, len(rows))
		if allocations := testing.AllocsPerRun(10, func() { program.Evaluate(columns, results) }); allocations > 0 {
			t.Errorf("%s: %v allocations, expected none", source, allocations)
		}
		for i, row := range rows {
			if expected := evaluate(row); !isSameFloat(results[i], expected) {
				t.Fatalf("%s of %+v is %v, expected %v", source, row, results[i], expected)
			}
		}
	}
}

func TestPowerVectorsMatchesStandardLibrary(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	special := []float64{0, 1, -1, 0.5, -0.5, 2, -3, 1.5, 16, -16, 1e15, 1e-15, math.Inf(1), math.Inf(-1), math.NaN()}
	for range 100_000 {
		base, exponent := math.Exp(random.NormFloat64()*20), random.NormFloat64()*8
		if random.IntN(4) == 0 {
			base = special[random.IntN(len(special))]
		}
		if random.IntN(4) == 0 {
			exponent = special[random.IntN(len(special))]
		}
		results := []float64{base}
		powerVectors(results, []float64{exponent})
		if expected := math.Pow(base, exponent); !isSameFloat(results[0], expected) {
			t.Fatalf("pow(%v, %v) = %v, expected %v", base, exponent, results[0], expected)
		}
	}
}

func TestCompileReportsUses(t *testing.T) {
	for source, expected := range map[string]Uses{
		"1":                                   {},
		"score + created_at":                  {Score: true, CreatedAt: true},
		"previous * age_hours":                {Previous: true, AgeHours: true},
		"count.in + count.up + count['in']*2": {Types: []int{0, 3}},
	} {
		if actual := mustCompile(t, source).Uses; !reflect.DeepEqual(actual, expected) {
			t.Errorf("%s uses %+v, expected %+v", source, actual, expected)
		}
	}
}

var invalidSources = map[string]string{
	"":                   "position 1: the expression ends",
	"score +":            "position 8: the expression ends",
	"2 * scroe":          `position 5: unknown name "scroe"`,
	"count":              `position 1: unknown name "count"`,
	"counts.up":          `position 1: unknown name "counts"`,
	"count.upp":          `position 7: unknown event type "upp"`,
	"count[0]":           "expected count.TYPE",
	"count.up.down":      "expected count.TYPE",
	"count?.up":          `position 6: unknown operator "?."`,
	"(score":             "unexpected token",
	"score 2":            "position 7: unexpected token",
	"score ^ 2":          `position 7: unknown operator "^"`,
	"score ** 2":         `position 7: unknown operator "**"`,
	"score % 2":          `position 7: unknown operator "%"`,
	"score // 2":         `position 7: unknown operator "//"`,
	"score | abs()":      `position 7: unknown operator "|"`,
	"1..1000000000":      `position 2: unknown operator ".."`,
	"let x = 1; x":       `position 1: unknown operator "let"`,
	"repeat('a', 1e9)":   `position 1: unknown function "repeat"`,
	"1 + cbrt(8)":        `position 5: unknown function "cbrt"`,
	"pow(score)":         "position 1: pow takes 2 arguments, not 1",
	"log(score, 2)":      "position 1: log takes 1 argument, not 2",
	"max(score)":         "position 1: max takes 2 or more arguments, not 1",
	"score > 1":          "position 7: expected a number but found a condition",
	"score ? 1 : 0":      "position 1: expected a condition but found a number",
	"1 < score < 3 ?1:0": "position 5: comparisons cannot be chained",
	"'text'":             "position 1: expected a number",
	"[1]":                "position 1: expected a number",
	"true":               "position 1: expected a number",
	"1e999":              "invalid float literal",
}

func TestCompileRefusesInvalidSource(t *testing.T) {
	const names = `valid names are score, count.up, count.down, count["a-b"], count.in, previous, created_at, age_hours; functions are abs,`
	for source, expected := range invalidSources {
		_, err := Compile(source, testTypes, allInputs)
		if err == nil || !strings.Contains(err.Error(), expected) || !strings.Contains(err.Error(), names) {
			t.Errorf("%q gave %v, expected %q and the valid names", source, err, expected)
		}
	}
	for _, source := range []string{"previous", "count.up"} {
		_, err := Compile(source, testTypes, Inputs{})
		if err == nil || !strings.Contains(err.Error(), "valid names are score, created_at, age_hours;") {
			t.Errorf("%q without its input gave %v", source, err)
		}
	}
	longest := strings.Repeat(" ", maxSourceSize-1) + "1"
	mustCompile(t, longest)
	if _, err := Compile(longest+" ", testTypes, allInputs); err == nil || !strings.Contains(err.Error(), "the limit is 1000") {
		t.Errorf("a source of 1001 bytes gave %v", err)
	}
}

func TestFormatPrintsRoundedResult(t *testing.T) {
	for result, expected := range map[float64]string{
		1: "1", 1200: "1200", 0.1 + 0.2: "0.3", 2.0 / 3: "0.6666666667", 12.5: "12.5", 9.99999999996: "10",
		12345678905: "12345678900", 12345678915: "12345678920", 1e-6: "0.000001", 1.5e-7: "1.5e-7", 1e21: "1e21",
		math.MaxFloat64: "1.797693134e308", math.SmallestNonzeroFloat64: "4.940656458e-324",
		0: "0", -1: "0", math.Inf(1): "0", math.NaN(): "0",
	} {
		if key, listed := Key(result); string(Format(key)) != expected || listed != (expected != "0") {
			t.Errorf("%v is printed as %s and listed is %v, expected %s", result, Format(key), listed, expected)
		}
	}
}

func TestKeyRoundsAndSortsLikeDecimalText(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 3))
	var previousKey uint64
	var previousRounded float64
	for i := range 150_000 {
		result := math.Float64frombits(1 + random.Uint64N(math.Float64bits(1e308)))
		switch i % 3 {
		case 1: // near a tie
			result = (float64(1e9+random.Int64N(9e9)) + 0.5) * math.Pow10(random.IntN(40)-30)
		case 2: // near a power of ten
			result = math.Pow10(random.IntN(600)-300) * (1 + random.NormFloat64()*math.Pow10(-9-random.IntN(8)))
		}
		key, _ := Key(result)
		rounded, _ := strconv.ParseFloat(strconv.FormatFloat(result, 'e', 9, 64), 64)
		if actual, err := Format(key).Float64(); err != nil || actual != rounded || key != computeExactKey(result) {
			t.Fatalf("%v is printed as %s, expected %v", result, Format(key), rounded)
		}
		if (key < previousKey) != (rounded < previousRounded) {
			t.Fatalf("the keys of %v and %v are out of order", rounded, previousRounded)
		}
		previousKey, previousRounded = key, rounded
	}
}

func countNodes(n *node) int {
	count := 1
	for _, operand := range n.operands {
		count += countNodes(operand)
	}
	return count
}

func FuzzCompile(f *testing.F) {
	for source := range invalidSources {
		f.Add(source)
	}
	f.Add(hackerNewsSource)
	f.Add(`score > 1 && count["a-b"] != 2 ? min(log10(previous), -created_at, 1) : 0`)
	f.Add(strings.Repeat("(0<", 70) + "1" + strings.Repeat("<2?1:0)", 70))
	columns, _ := generateColumns(maxBlockSize + 1)
	f.Fuzz(func(t *testing.T, source string) {
		program, err := Compile(source, testTypes, allInputs)
		if err != nil {
			if len(source) <= maxSourceSize && !strings.HasPrefix(err.Error(), "at position ") {
				t.Fatalf("the error has no position: %v", err)
			}
			return
		}
		if count := countNodes(program.root); count > len(source) {
			t.Fatalf("%d nodes from %d bytes", count, len(source))
		}
		var vector [maxBlockSize + 1]float64
		var single [1]float64
		program.Evaluate(columns, vector[:])
		program.Evaluate(columns, single[:])
		if !isSameFloat(vector[0], single[0]) {
			t.Fatalf("the first row is %v in a vector and %v alone", vector[0], single[0])
		}
		key, _ := Key(single[0])
		if _, err := Format(key).Float64(); err != nil {
			t.Fatal(err)
		}
	})
}

func BenchmarkHackerNewsFormula(b *testing.B) {
	const rowCount = 4096
	columns, _ := generateColumns(rowCount)
	program, results, keys := mustCompile(b, hackerNewsSource), make([]float64, rowCount), make([]uint64, rowCount)
	for b.Loop() {
		program.Evaluate(columns, results)
		for i, result := range results {
			keys[i], _ = Key(result)
		}
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*rowCount), "ns/row")
}
