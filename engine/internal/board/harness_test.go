package board

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"math/big"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/cache"
)

// harness drives a Board as the engine does, and keeps its chunks as a checkpoint would.
type harness struct {
	*Board
	t       testing.TB
	now     time.Time
	chunks  map[string][]byte
	pending []func() // chunks that Save has reported and that are not yet encoded
}

func newHarness(t testing.TB, now time.Time) *harness {
	h := newVersion1Harness(t, now)
	h.Upgrade(now.UnixMilli(), Key{})
	return h
}

func newVersion1Harness(t testing.TB, now time.Time) *harness {
	return &harness{Board: New("b", cache.NewBudget().NewAccount("b")), t: t, now: now, chunks: map[string][]byte{}}
}

// newDefinedBoard returns a board with a definition given as JSON, at a time given as RFC 3339.
func newDefinedBoard(t testing.TB, now, definition string) *harness {
	t.Helper()
	h := newHarness(t, must(time.Parse(time.RFC3339, now)))
	if err := h.put(definition, false); err != nil {
		t.Fatal(err)
	}
	return h
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func (h *harness) apply(change []byte, err error) (api.Outcome, error) {
	if err != nil {
		return api.Outcome{}, err
	}
	defer clear(change)
	return h.Apply(change, h.now.UnixMilli())
}

func (h *harness) put(definition string, discard bool) error {
	def, err := api.ParseDefinition([]byte(definition))
	if err == nil {
		_, err = h.apply(EncodeDefine(nil, def, discard, api.Precondition{}))
	}
	return err
}

func (h *harness) post(body string) (api.Outcome, error) {
	return h.apply(EncodeEventsJSON(nil, Key{}, api.RecordOptions{}, []byte(body)))
}

// tick does all the work that is due.
func (h *harness) tick() {
	for h.Due() <= h.now.UnixMilli() {
		h.Advance(h.now.UnixMilli())
	}
}

// read runs a read to its end, calling between, if not nil, whenever it yields.
func read[T any](h *harness, between func(), attempt func(*Read) (T, error)) (T, error) {
	var r Read
	defer r.Close()
	for {
		r.Now = h.now.UnixMilli()
		v, err := attempt(&r)
		if !errors.Is(err, ErrYield) && !errors.Is(err, ErrNeedsPermit) {
			return v, err
		}
		r.HasPermit = r.HasPermit || errors.Is(err, ErrNeedsPermit)
		if between != nil {
			between()
		}
	}
}

func (h *harness) top(q api.Query) (*api.Page, error) {
	return read(h, nil, func(r *Read) (*api.Page, error) { return h.Top(r, q) })
}

// formatTop returns a page as "a=2 b=1".
func (h *harness) formatTop(q api.Query) string {
	var parts []string
	for _, e := range must(h.top(q)).Entries {
		parts = append(parts, e.Item+"="+e.Score.String())
	}
	return strings.Join(parts, " ")
}

// startCheckpoint leaves the encoding for later, as the engine does, while the board goes on changing.
func (h *harness) startCheckpoint() {
	h.finishCheckpoint()
	h.Save(func(key string, encode func() []byte) {
		h.pending = append(h.pending, func() {
			delete(h.chunks, key)
			if encode != nil {
				if value := encode(); len(value) > 0 {
					h.chunks[key] = value
				}
			}
		})
	})
}

func (h *harness) finishCheckpoint() {
	for _, store := range h.pending {
		store()
	}
	h.pending = nil
}

func (h *harness) checkpoint() {
	h.startCheckpoint()
	h.finishCheckpoint()
}

func restore(chunks map[string][]byte) (*Board, error) {
	b := New("b", cache.NewBudget().NewAccount("b"))
	for _, key := range slices.Sorted(maps.Keys(chunks)) {
		value := bytes.Clone(chunks[key])
		if err := b.Load(key, value); err != nil {
			return nil, err
		}
		clear(value)
	}
	return b, b.Loaded()
}

func (h *harness) restart() {
	h.checkpoint()
	h.Board = must(restore(h.chunks))
}

func decimal(millionths int64) json.Number {
	text := big.NewRat(millionths, 1e6).FloatString(6)
	return json.Number(strings.TrimSuffix(strings.TrimRight(text, "0"), "."))
}

func toJSON(v any) string { return string(must(json.Marshal(v))) }
