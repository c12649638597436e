package keyspace

import (
	"bytes"
	"encoding/binary"
	"math"
	"strconv"

	"github.com/rankd/rankd/engine/command"
	"github.com/rankd/rankd/engine/internal/codec"
)

func parseInteger(arg []byte) (int64, error) {
	n, ok := command.ParseInt(arg)
	if !ok {
		return 0, errNotInt
	}
	return n, nil
}

// parseCount reads a count, and returns invalid for any error in it.
func parseCount(least int64, arg []byte, invalid commandError) (int, error) {
	n, ok := command.ParseInt(arg)
	if !ok || n < least {
		return 0, invalid
	}
	return int(min(n, math.MaxInt)), nil
}

// indexRange is an inclusive run of positions; negative ones count from the end.
type indexRange struct{ start, stop int64 }

func parseIndexes(start, stop []byte) (x indexRange, err error) {
	x.start, err = parseInteger(start)
	if err == nil {
		x.stop, err = parseInteger(stop)
	}
	return x, err
}

// resolve returns the half-open run that x covers among n positions.
func (x indexRange) resolve(n int) (from, to int) {
	if x.start < 0 {
		x.start = max(x.start+int64(n), 0)
	}
	if x.stop < 0 {
		x.stop += int64(n)
	}
	x.stop = min(x.stop, int64(n)-1)
	if x.start > x.stop {
		return 0, 0
	}
	return int(x.start), int(x.stop) + 1
}

// parseFloat reads a number as C's strtod does, but never NaN. inRange is
// false if it was rounded to an infinity or to zero.
func parseFloat(b []byte) (f float64, inRange, ok bool) {
	if n, ok := command.ParseInt(b); ok {
		return float64(n), true, true
	}
	if bytes.ContainsAny(b, "_xX") { // Go reads these and Valkey does not
		return 0, false, false
	}
	f, err := strconv.ParseFloat(string(b), 64)
	switch {
	case err != nil:
		return f, false, math.IsInf(f, 0)
	case f == 0:
		if e := bytes.IndexAny(b, "eE"); e >= 0 {
			b = b[:e]
		}
		return f, !bytes.ContainsAny(b, "123456789"), true
	}
	return f, true, !math.IsNaN(f)
}

// parseScore reads a score, an increment or a weight.
func parseScore(b []byte) (float64, bool) {
	f, inRange, ok := parseFloat(b)
	return f, ok && inRange
}

// appendLongFloat is C's %.17g, which Valkey uses in ZSCAN of a large set.
func appendLongFloat(dst []byte, f float64) []byte {
	if math.IsInf(f, 0) {
		return command.AppendFloat(dst, f)
	}
	return strconv.AppendFloat(dst, f, 'g', 17, 64)
}

// Scores are stored as little-endian IEEE 754, in chunks and in replies.

func appendScore(dst []byte, score float64) []byte {
	return binary.LittleEndian.AppendUint64(dst, math.Float64bits(score))
}

func decodeScore(b []byte) float64 { return math.Float64frombits(binary.LittleEndian.Uint64(b)) }

func readScore(r *codec.Reader) float64 { return math.Float64frombits(r.Fixed64()) }
