package window

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/rankd/rankd/engine/internal/board/aggregate"
	"github.com/rankd/rankd/engine/internal/board/calendar"
	"github.com/rankd/rankd/engine/internal/board/chunk"
	"github.com/rankd/rankd/engine/internal/board/counter"
	"github.com/rankd/rankd/engine/internal/board/event"
	"github.com/rankd/rankd/engine/internal/codec"
)

// halfLife is the window in which an event's contribution halves every so many milliseconds.
type halfLife int64

func (halfLife) DayCount() int32 { return 0 }

func (w halfLife) NewStore() Store {
	return &decayStore{halfLife: int64(w), amounts: counter.NewGrid[float64](1)}
}

// decayStore is the [Store] of a hot window.
//
// Nothing stored decays. Instead, later events are stored as larger: one at
// time t adds the scale factor 2^((t-base)/halfLife). The order of rows then
// never changes as time passes, and a read divides by the factor for now. base
// moves up every halfLivesPerEra, long before a float64 would overflow.
//
// Replicas must agree to the bit, so there is no math.Exp here, and every product
// is wrapped in float64() to stop the compiler from fusing it with an addition.
type decayStore struct {
	halfLife      int64
	era           int64                 // base is era x halfLivesPerEra x halfLife
	amounts       counter.Grid[float64] // by row and slot, unweighted
	weights       []int64
	toleratesSkew bool

	dirtyPages []bool
	isEraDirty bool

	// The last result of scaleFactor. Most events of a batch have the same time.
	cachedTime   int64
	cachedFactor float64
}

const (
	halfLivesPerEra = 512
	minListedScore  = 0.001
	minKeptScore    = 1e-9
	// After this many half-lives, even the largest event is below minKeptScore.
	negligibleHalfLives = 90
)

func (s *decayStore) Configure(settings Settings) {
	s.weights, s.toleratesSkew = settings.Weights, settings.ToleratesSkew
	s.amounts.Widen(len(s.weights))
}

// scaleFactor is the stored amount of one event at time t.
func (s *decayStore) scaleFactor(t int64) float64 {
	if t != s.cachedTime {
		x := float64(float64(t%s.halfLife) / float64(s.halfLife) * math.Ln2)
		power := 1.0 // e^x by its series, which is exact to rounding for x < ln 2
		for n := 17.0; n > 0; n-- {
			power = 1 + float64(power*x)/n
		}
		s.cachedTime, s.cachedFactor = t, math.Ldexp(power, int(t/s.halfLife-s.era*halfLivesPerEra))
	}
	return s.cachedFactor
}

// isSkewSmall reports whether an event that is stamped ahead counts at its
// stated time. That overstates it by under 0.7%, and avoids a record of its arrival.
func (s *decayStore) isSkewSmall(statedAt, arrival int64) bool {
	return s.toleratesSkew && statedAt-arrival <= s.halfLife/100
}

func (s *decayStore) amountOf(e *aggregate.Event) float64 {
	t := e.At
	if s.isSkewSmall(e.StatedAt, e.At) {
		t = e.StatedAt
	}
	return float64(float64(e.Count) * s.scaleFactor(t))
}

func (s *decayStore) NeedsArrival(statedAt, arrival, now int64) bool {
	return !s.isSkewSmall(statedAt, arrival) && now-statedAt < negligibleHalfLives*s.halfLife
}

func (s *decayStore) editRow(row uint32) []float64 {
	page := counter.PageOf(row)
	s.dirtyPages = counter.Extend(s.dirtyPages, page)
	s.dirtyPages[page] = true
	return s.amounts.Edit(row)
}

func (s *decayStore) Prefetch(rows []uint32) { s.amounts.Prefetch(rows) }

func (s *decayStore) Add(e *aggregate.Event, _ int64) { s.editRow(e.Row)[e.Slot] += s.amountOf(e) }

func (s *decayStore) Subtract(e *aggregate.Event) int64 {
	amounts := s.amounts.Row(e.Row)
	if amounts == nil || amounts[e.Slot] == 0 {
		return 0
	}
	const roundingError = 1e-15 // a few units in the last place; any more could be other events
	before := amounts[e.Slot]
	after := before - s.amountOf(e)
	if after < before*roundingError {
		after = 0
	}
	s.editRow(e.Row)[e.Slot] = after
	if after == before {
		return 0
	}
	return e.Count
}

func (s *decayStore) EraseRow(row uint32) {
	if s.amounts.Row(row) != nil {
		clear(s.editRow(row))
	}
}

func (s *decayStore) EraseRows(page int, rows *counter.RowSet) {
	for offset := range rows.Offsets {
		s.EraseRow(counter.FirstRow(page) + offset)
	}
}

// multiply multiplies each amount by its slot's factor.
func (s *decayStore) multiply(getFactor func(slot int) float64) {
	for page := range s.amounts.PageCount() {
		amounts := s.amounts.Page(page)
		for i := range amounts {
			amounts[i] *= getFactor(i % s.amounts.Width())
		}
		if len(amounts) > 0 {
			s.editRow(counter.FirstRow(page))
		}
	}
}

func (s *decayStore) DropSlot(droppedSlot int) {
	s.multiply(func(slot int) float64 {
		if slot == droppedSlot {
			return 0
		}
		return 1
	})
}

func (s *decayStore) Clear() {
	s.multiply(func(int) float64 { return 0 })
	s.isEraDirty = true
}

// Due is never: a read in a later era works without an Advance, until the factor overflows and nothing is listed.
func (s *decayStore) Due() int64 { return calendar.Never }

func (s *decayStore) Advance(now int64) {
	if now < (s.era+1)*halfLivesPerEra*s.halfLife {
		return
	}
	era := now / s.halfLife / halfLivesPerEra
	factor := math.Ldexp(1, int(s.era-era)*halfLivesPerEra)
	s.multiply(func(int) float64 { return factor })
	s.era, s.isEraDirty, s.cachedTime = era, true, 0
}

// Sweep erases the rows that are negligible both under their weights and under a weight of 1.
func (s *decayStore) Sweep(page int, now int64, rows *counter.RowSet) {
	threshold := minKeptScore * s.scaleFactor(now)
	row, isAnyKept := counter.FirstRow(page), false
	for amounts := range slices.Chunk(s.amounts.Page(page), s.amounts.Width()) {
		var largest float64
		for slot, amount := range amounts {
			largest = max(largest, amount*max(1, math.Abs(float64(s.weights[slot])/event.Unit)))
		}
		if largest >= threshold {
			rows.Add(row)
			isAnyKept = true
		} else if largest > 0 {
			s.EraseRow(row)
		}
		row++
	}
	if !isAnyKept {
		s.amounts.Free(page)
	}
}

// Save writes uvarint(era) under the empty key, and each page under its number.
// Each amount that is not 0 is
//
//	uvarint(cell - previous cell)   8 bytes of float64, little-endian
//
// where a cell is row in the page x 32 + slot.
func (s *decayStore) Save(put chunk.Put) {
	if s.isEraDirty {
		put("", chunk.Encoded(chunk.AppendUints(nil, s.era)))
	}
	for page, isDirty := range s.dirtyPages {
		if !isDirty {
			continue
		}
		amounts, width := slices.Clone(s.amounts.Page(page)), s.amounts.Width()
		put(chunk.NumberKey(int64(page)), func() (data []byte) {
			previousCell := 0
			for i, amount := range amounts {
				if amount != 0 {
					cell := i/width*counter.MaxSlots + i%width
					data = binary.LittleEndian.AppendUint64(binary.AppendUvarint(data, uint64(cell-previousCell)), math.Float64bits(amount))
					previousCell = cell
				}
			}
			return data
		})
	}
	s.dirtyPages, s.isEraDirty = nil, false
}

func (s *decayStore) Load(key string, r *codec.Reader, shape counter.Shape) {
	if key == "" {
		// The zone and day_start together can make a local day end a day and a half after the UTC one.
		s.era = int64(r.Uint(uint64(max(0, int64(shape.Buckets.To)+2) * calendar.Day / s.halfLife / halfLivesPerEra)))
		return
	}
	firstRow := counter.FirstRow(int(chunk.ParseNumberKey(key, r, counter.MaxPages)))
	const cellCount = counter.PageRows * counter.MaxSlots
	for cell := uint64(0); r.More(); {
		cell += r.Uint(cellCount)
		row, slot, amount := firstRow+uint32(cell/counter.MaxSlots), int(cell%counter.MaxSlots), math.Float64frombits(r.Fixed64())
		r.Require(cell < cellCount && slot < s.amounts.Width() && amount > 0 && amount < 0x1p700 && shape.HasRow(row))
		if r.OK() {
			s.amounts.Edit(row)[slot] = amount
		}
	}
}
