package formula

import (
	"encoding/json"
	"math"
	"strconv"
	"strings"
)

// A key is (exponent + exponentBias) << significandBits | significand. It stands
// for significand / 1e9 × 10^exponent, with a significand in [1e9, 1e10).
const (
	significandBits = 34
	exponentBias    = 324 // the least float64 is 4.9e-324

	// maxKey is math.MaxFloat64 rounded down, because rounded up it would not parse as a float64.
	maxKey = (308+exponentBias)<<significandBits | 1_797_693_134
)

// maxFastExponent bounds the decimal exponents of results in (1e-280, 1e280).
const maxFastExponent = 282

// scales holds 10^(9 - exponent) at exponent + maxFastExponent.
var scales = func() (table [2*maxFastExponent + 1]float64) {
	for i := range table {
		table[i] = math.Pow10(9 + maxFastExponent - i)
	}
	return table
}()

// Key rounds result to ten significant digits, half to even, and returns a
// nonzero key below 2^44 that sorts as the rounded numbers do. If result is not
// finite and above 0, it returns 0 and false.
func Key(result float64) (key uint64, listed bool) {
	if isInRange := result > 1e-280 && result < 1e280; !isInRange {
		if result > 0 && result <= math.MaxFloat64 {
			return computeExactKey(result), true
		}
		return 0, false
	}
	// 78913 / 2^18 is log10(2), so this is the decimal exponent or one less.
	exponent := (int(math.Float64bits(result)>>52) - 1023) * 78913 >> 18
	exponent += int((math.Float64bits(1e10) - 1 - math.Float64bits(result*scales[exponent+maxFastExponent])) >> 63) // 1 from 1e10, with no branch
	scaled := result * scales[exponent+maxFastExponent]
	significand := int64(scaled + 0.5)
	// scaled is within 1e-5 of the exact product, which matters only near a tie.
	if math.Abs(scaled-float64(significand)) > 0.4999 || significand == 1e10 {
		return computeExactKey(result), true
	}
	return uint64(exponent+exponentBias)<<significandBits | uint64(significand), true
}

func computeExactKey(result float64) uint64 {
	var buffer [24]byte
	text := strconv.AppendFloat(buffer[:0], result, 'e', 9, 64) // d.ddddddddde±dd
	significand := text[0] - '0'
	fraction, _ := strconv.Atoi(string(text[2:11]))
	exponent, _ := strconv.Atoi(string(text[12:]))
	return min(uint64(exponent+exponentBias)<<significandBits|(uint64(significand)*1e9+uint64(fraction)), maxKey)
}

// Format returns the number that key stands for, exactly and with no trailing
// zeros. Like JavaScript, it uses an exponent only below 1e-6 and from 1e21.
func Format(key uint64) json.Number {
	if key == 0 {
		return "0"
	}
	exponent := int(key>>significandBits) - exponentBias
	digits := strings.TrimRight(strconv.FormatUint(key&(1<<significandBits-1), 10), "0")
	switch {
	case exponent < -6 || exponent >= 21:
		return json.Number(insertPoint(digits, 1) + "e" + strconv.Itoa(exponent))
	case exponent < 0:
		return json.Number("0." + strings.Repeat("0", -exponent-1) + digits)
	}
	return json.Number(insertPoint(digits, exponent+1))
}

// insertPoint returns digits as a decimal with integerDigits digits before the point.
func insertPoint(digits string, integerDigits int) string {
	if len(digits) <= integerDigits {
		return digits + strings.Repeat("0", integerDigits-len(digits))
	}
	return digits[:integerDigits] + "." + digits[integerDigits:]
}
