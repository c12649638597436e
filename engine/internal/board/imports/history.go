package imports

import (
	"bytes"
	"fmt"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board/chunk"
	"github.com/rankd/rankd/engine/internal/codec"
)

// The chunks of a History, by the first byte of the key:
//
//	b index        uvarint from   uvarint to   summary
//	f index        fingerprints
//	l day.bucket   uvarint from   uvarint to   uvarint batch count   uvarint arrival   uvarint id retention
//
// An index is 8 hexadecimal digits, so key order is batch order.
const (
	batchKeyFormat       = "b%08x"
	fingerprintKeyFormat = "f%08x"
	spanKeyFormat        = "l%d.%d"
)

// maxPageBytes ends a page of [History.Query]; the batch that crosses it is included.
const maxPageBytes = 4 << 20

// History records the origin of a board's events. The zero value is empty.
type History struct {
	batches          []api.ImportBatch // their byte slices are immutable
	fingerprintBytes int
	evictedCount     int // batches[:evictedCount] have no fingerprints

	savedCount int   // batches[:savedCount] have been saved
	evictions  []int // saved batches whose fingerprints were evicted since

	live liveSpans
}

// AppendBatch appends the log encoding of batch, or returns an error if it exceeds a limit:
//
//	uvarint from   uvarint to   bytes(summary)   bytes(fingerprints)
func AppendBatch(dst []byte, batch *api.ImportBatch) ([]byte, error) {
	switch {
	case batch.From < api.MinTime || batch.From >= batch.To || batch.To > api.MaxTime:
		return dst, api.ErrInvalid.New("invalid_import", "from %d and to %d must be ascending Unix milliseconds between 1980 and 2200", batch.From, batch.To)
	case len(batch.Summary) > api.MaxImportSummary:
		return dst, api.ErrTooLarge.New("import_too_large", "summary has %d bytes, but the limit is %d", len(batch.Summary), api.MaxImportSummary)
	case len(batch.Fingerprints) > api.MaxImportFingerprint:
		return dst, api.ErrTooLarge.New("import_too_large", "fingerprints has %d bytes, but the limit is %d", len(batch.Fingerprints), api.MaxImportFingerprint)
	}
	dst = chunk.AppendUints(dst, batch.From, batch.To)
	return codec.AppendBytes(codec.AppendBytes(dst, batch.Summary), batch.Fingerprints), nil
}

// ReadBatch decodes the result of [AppendBatch]. The batch points into r's data.
func ReadBatch(r *codec.Reader) api.ImportBatch {
	return api.ImportBatch{From: readTime(r), To: readTime(r), Summary: r.Bytes(), Fingerprints: r.Bytes()}
}

// CheckCapacity returns an error if the history cannot take another batch.
func (h *History) CheckCapacity() error {
	if len(h.batches) >= api.MaxImportBatches {
		return api.ErrInvalid.New("too_many_imports", "a board remembers up to %d imported batches: send events with ids instead", api.MaxImportBatches)
	}
	return nil
}

// AddBatch stores a copy of batch, and evicts the oldest fingerprints beyond [api.MaxImportFingerprint].
func (h *History) AddBatch(batch api.ImportBatch) {
	batch.Summary, batch.Fingerprints = cloneBytes(batch.Summary), cloneBytes(batch.Fingerprints)
	h.batches = append(h.batches, batch)
	h.fingerprintBytes += len(batch.Fingerprints)
	for ; h.fingerprintBytes > api.MaxImportFingerprint; h.evictedCount++ {
		oldest := &h.batches[h.evictedCount]
		if h.evictedCount < h.savedCount && oldest.Fingerprints != nil {
			h.evictions = append(h.evictions, h.evictedCount)
		}
		h.fingerprintBytes -= len(oldest.Fingerprints)
		oldest.Fingerprints = nil
	}
}

// Query returns a page of the history. idRetention is the board's remember_ids
// in milliseconds. The page shares immutable bytes with h.
func (h *History) Query(q api.ImportHistoryQuery, idRetention int64) (api.ImportHistory, error) {
	if q.Offset < 0 {
		return api.ImportHistory{}, api.ErrInvalid.New("invalid_parameter", "offset %d must not be negative", q.Offset)
	}
	page := api.ImportHistory{Live: []api.LiveSpan{}, Batches: []api.ImportBatch{}}
	if q.Offset == 0 {
		page.Live = h.live.query(q.From, q.To, idRetention)
	}
	const batchOverhead = 64
	for index, size := q.Offset, 0; index < len(h.batches); index++ {
		if size >= maxPageBytes {
			page.Next = index
			break
		}
		batch := h.batches[index]
		if batch.To <= q.From || q.To <= batch.From {
			batch.Fingerprints = nil
		}
		page.Batches = append(page.Batches, batch)
		size += batchOverhead + len(batch.Summary) + len(batch.Fingerprints)
	}
	return page, nil
}

// Save reports the chunks that changed since the last Save or Load.
func (h *History) Save(put chunk.Put) {
	for _, index := range h.evictions {
		put(fmt.Sprintf(fingerprintKeyFormat, index), nil)
	}
	for index := h.savedCount; index < len(h.batches); index++ {
		batch := h.batches[index]
		put(fmt.Sprintf(batchKeyFormat, index), func() []byte { return append(chunk.AppendUints(nil, batch.From, batch.To), batch.Summary...) })
		if batch.Fingerprints != nil {
			put(fmt.Sprintf(fingerprintKeyFormat, index), func() []byte { return bytes.Clone(batch.Fingerprints) })
		}
	}
	h.savedCount, h.evictions = len(h.batches), nil
	h.live.save(put)
}

// Load restores one chunk of Save, in ascending order of key. It reports corruption through r.
func (h *History) Load(key string, r *codec.Reader) {
	var index int
	var span spanKey
	switch {
	case scanKey(key, batchKeyFormat, &index):
		r.Require(index == len(h.batches))
		h.batches = append(h.batches, api.ImportBatch{From: readTime(r), To: readTime(r), Summary: cloneBytes(r.Rest())})
		h.savedCount = len(h.batches)
	case scanKey(key, fingerprintKeyFormat, &index) && 0 <= index && index < len(h.batches):
		h.batches[index].Fingerprints = cloneBytes(r.Rest())
		h.fingerprintBytes += len(h.batches[index].Fingerprints)
	case scanKey(key, spanKeyFormat, &span.day, &span.arrivalBucket):
		h.live.load(span, r)
	default:
		r.Require(false)
	}
}

func scanKey(key, format string, fields ...any) bool {
	_, err := fmt.Sscanf(key, format+"\n", fields...)
	return err == nil
}

// cloneBytes returns nil for empty data, so that a loaded history equals the saved one.
func cloneBytes(data []byte) []byte { return append([]byte(nil), data...) }

func readTime(r *codec.Reader) int64 { return int64(r.Uint(api.MaxTime)) }
