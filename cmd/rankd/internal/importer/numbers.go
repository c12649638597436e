package importer

import (
	"cmp"
	"math/big"
	"regexp"
	"strconv"
	"strings"

	"github.com/rankd/rankd/engine/api"
)

var (
	// ambiguousNumber is 1200 in one locale and 1.2 in another.
	ambiguousNumber = regexp.MustCompile(`^[-+]?[1-9]\d{0,2}[.,]\d{3}$`)
	// numberSyntax is a number by its decimal mark. Its thousands may be grouped with the other mark, spaces or apostrophes.
	numberSyntax = map[string]*regexp.Regexp{
		".": regexp.MustCompile(`^[-+]?((\d+|[1-9]\d{0,2}([, '\x{a0}\x{202f}]\d{3})+)(\.\d+)?|\.\d+)([eE][-+]?\d{1,2})?$`),
		",": regexp.MustCompile(`^[-+]?(\d+|[1-9]\d{0,2}([. '\x{a0}\x{202f}]\d{3})+)(,\d+)?([eE][-+]?\d{1,2})?$`),
	}
	// plainValue needs no normalization, and is within the limits of a value.
	plainValue = regexp.MustCompile(`^-?(0|[1-9]\d{0,11})(\.\d{0,5}[1-9])?$`)
)

const (
	valueDecimals  = 6
	maxNumberBytes = 100
)

// numberFormat is what is known about how a number is written.
type numberFormat struct {
	decimalMark string // "" if unknown
	mayUseComma bool   // as its decimal mark: the file has semicolons
}

// parseDecimal reads a number exactly. Without a known mark, an ambiguous number is
// accepted only if it contains trustedMark, and the file gives no sign of a decimal comma.
func (f numberFormat) parseDecimal(field, text, trustedMark string) (*big.Rat, error) {
	text = strings.Replace(text, "\u2212", "-", 1) // the minus sign of some locales
	marks := []string{cmp.Or(f.decimalMark, ".")}
	switch {
	case f.decimalMark != "":
	case ambiguousNumber.MatchString(text) && (f.mayUseComma || !strings.Contains(text, trustedMark)):
		return nil, newRowError("%s %s is ambiguous, as the mark could be for thousands or decimals: add --decimal-mark . or --decimal-mark ,", field, api.Quote(text))
	case f.mayUseComma:
		marks = append(marks, ",")
	}
	for _, mark := range marks {
		if len(text) > maxNumberBytes || !numberSyntax[mark].MatchString(text) {
			continue
		}
		number, _ := new(big.Rat).SetString(strings.Map(func(r rune) rune { // valid, by the pattern
			switch {
			case r == rune(mark[0]):
				return '.'
			case strings.ContainsRune("0123456789+-eE", r):
				return r
			}
			return -1
		}, text))
		return number, nil
	}
	if !numberSyntax["."].MatchString(text) && numberSyntax[","].MatchString(text) {
		return nil, newRowError("%s %s has a decimal comma: add --decimal-mark ,", field, api.Quote(text))
	}
	return nil, newRowError("%s %s is not a number such as 1200 or 13.5; if it means absent, add --null with it", field, api.Quote(text))
}

// parseCount reads a whole number from 0. Since counts are whole, 1,200 is 1200 unless the file suggests a decimal comma.
func (f numberFormat) parseCount(text string) (int64, error) {
	if count, err := strconv.ParseInt(text, 10, 64); err == nil && 0 <= count && count <= api.MaxCount {
		return count, nil
	}
	number, err := f.parseDecimal("count", text, ",")
	switch {
	case err != nil:
		return 0, err
	case !number.IsInt() || number.Sign() < 0:
		return 0, newRowError("count %s is negative or fractional: amounts and refunds need --value on a board with the aggregate sum, where --count= counts each row once", api.Quote(text))
	case number.Cmp(big.NewRat(api.MaxCount, 1)) > 0:
		return 0, newRowError("count %s is above the limit of %d: to rank amounts, use --value", api.Quote(text), int64(api.MaxCount))
	}
	return number.Num().Int64(), nil
}

// parseValue returns the shortest decimal for a value, so that every spelling has one
// fingerprint. Since values have fractions, 1.234 is one unless the file suggests a decimal comma.
func (f numberFormat) parseValue(text string) (string, error) {
	if !f.mayUseComma && f.decimalMark != "," && text != "-0" && plainValue.MatchString(text) {
		return text, nil
	}
	number, err := f.parseDecimal("value", text, ".")
	if err != nil {
		return "", err
	}
	decimals, _ := number.FloatPrec() // exact, as it was a decimal
	if decimals > valueDecimals || new(big.Rat).Abs(number).Cmp(big.NewRat(api.MaxItemTotal, 1)) > 0 {
		return "", newRowError("value %s must have at most %d decimals and be within 9e12 of zero", api.Quote(text), valueDecimals)
	}
	return number.FloatString(decimals), nil
}
