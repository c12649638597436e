package api

import (
	"errors"
	"runtime"
	"strings"
	"testing"
)

func TestTooManyPatchesAreRefusedBeforeTheRestIsDecoded(t *testing.T) {
	text := []byte("[" + strings.Repeat("{},", 16<<20/3) + "{}]")
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := ParsePatches(text, "")
	runtime.ReadMemStats(&after)
	const maxBytesPerPatch = 1024 // garbage included; decoding every patch would take fifty times as much
	if allocated := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, ErrTooLarge) || !testing.Short() && allocated > maxBytesPerPatch*MaxEvents {
		t.Errorf("parsing allocated %d bytes, and returned %v", allocated, err)
	}
}
