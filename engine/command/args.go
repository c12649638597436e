package command

import (
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/rankd/rankd/engine/api"
)

// Args converts Go values to the words of a command: strings, byte slices, integers and
// floats, or types based on them. Any other is a [api.ErrInvalid], as is a
// [time.Duration], whose unit would be a guess.
func Args(values ...any) ([][]byte, error) {
	args := make([][]byte, len(values))
	for i, value := range values {
		switch v := reflect.ValueOf(value); {
		case v.Kind() == reflect.String:
			args[i] = []byte(v.String())
		case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8:
			args[i] = v.Bytes()
		case v.CanInt() && v.Type() != reflect.TypeFor[time.Duration]():
			args[i] = strconv.AppendInt(nil, v.Int(), 10)
		case v.CanUint():
			args[i] = strconv.AppendUint(nil, v.Uint(), 10)
		case v.CanFloat():
			args[i] = strconv.AppendFloat(nil, v.Float(), 'f', -1, v.Type().Bits())
		default:
			return nil, api.ErrInvalid.New("bad_argument", "argument %d is a %T; give a string, bytes or a plain number", i, value)
		}
	}
	return args, nil
}

// IsKeyword reports whether arg is keyword, which is ASCII, in any letter case.
func IsKeyword(arg []byte, keyword string) bool {
	return len(arg) == len(keyword) && strings.EqualFold(string(arg), keyword)
}

// MatchKeyword returns the keyword that arg is, or "".
func MatchKeyword(arg []byte, keywords ...string) string {
	for _, keyword := range keywords {
		if IsKeyword(arg, keyword) {
			return keyword
		}
	}
	return ""
}

// ParseInt reads an integer as Redis does: no plus sign, spaces or leading zeros.
func ParseInt(b []byte) (int64, bool) {
	digits, negative := b, len(b) > 1 && b[0] == '-'
	if negative {
		digits = b[1:]
	}
	if len(digits) == 0 || len(digits) > 19 || digits[0] == '0' && len(b) > 1 {
		return 0, false
	}
	var n uint64
	for _, d := range digits {
		d -= '0'
		if d > 9 {
			return 0, false
		}
		n = n*10 + uint64(d)
	}
	if negative {
		return -int64(n), n <= 1<<63
	}
	return int64(n), n < 1<<63
}
