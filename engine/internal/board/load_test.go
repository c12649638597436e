package board

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board/chunk"
)

func TestStoredItemsAreChecked(t *testing.T) {
	// Chunks follow those of the counts for the second of these, and not for the first.
	for _, window := range []string{"all", "60m"} {
		h := newDefinedBoard(t, "2025-03-16T00:00:00Z", `{"timezone": "UTC", "windows": ["`+window+`"]}`)
		must(h.post(`[{"item": "x"}, {"item": "y"}]`))
		h.checkpoint()
		key := chunkItems + chunk.NumberKey(0)
		original := h.chunks[key]
		for expected, corrupted := range map[string][]byte{
			"two of its items have one name": bytes.ReplaceAll(original, []byte("y"), []byte("x")),
			`chunk "` + chunkDays:            original[:2], // y has counts and no row
			`chunk "` + key[:1]:              original[:3],
		} {
			h.chunks[key] = corrupted
			if _, err := restore(h.chunks); !errors.Is(err, api.ErrCorrupt) || !strings.Contains(err.Error(), expected) {
				t.Errorf("with the window %s, the items %q gave %v", window, corrupted, err)
			}
		}
	}
}

func TestLayoutBytesAreFixed(t *testing.T) {
	h := newDefinedBoard(t, noon, `{"timezone":"UTC","windows":["day"]}`)
	h.tombstoneKey = [2]uint64{}
	const expected = "0297" + "dc0013a3555443c40d00000000000000000000000000a66d6f6e6461799195a476696577ce000f4240a0c2c291a3646179" +
		"a7666f726576657264a23168a23168a000a0a0a0a0c0c0c0c2" + "0101910091019101c40400000000"
	if actual := fmt.Sprintf("%x", h.encodeLayout()); actual != expected {
		t.Errorf("the layout chunk is %s, expected %s", actual, expected)
	}
}
