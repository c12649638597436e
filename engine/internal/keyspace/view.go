package keyspace

import (
	"bytes"
	"iter"
	"math"

	"github.com/rankd/rankd/engine/command"
	"github.com/rankd/rankd/zset"
)

// Reads is a run of commands that do not write, with the keys that they name. It never changes.
type Reads struct {
	encoded       []byte
	count         int
	keys          zset.Names
	scansKeyspace bool // one of them reads the whole keyspace
}

// NewReads returns the first non-empty transaction of a read-only request, for [Keyspace.Begin].
func NewReads(request *command.Request) *Reads {
	for r := request.Reader(); ; {
		reads, _ := parseReads(r)
		if reads.count > 0 || !r.More() {
			return reads
		}
		_, _, _ = r.Next(nil) // a boundary
	}
}

// parseReads copies commands up to the first write or boundary, and returns that position.
func parseReads(r command.Reader) (reads *Reads, rest command.Reader) {
	reads = new(Reads)
	var request command.Request
	var buffer, keys [][]byte
	for rest = r; r.More(); rest = r {
		spec, args, _ := r.Next(buffer) // runRequest reports a damaged command when it reaches it
		if spec == nil || spec.Writes() {
			break
		}
		buffer = args
		request.Append(spec, args)
		reads.count++
		_, last, counted := spec.KeyPositions()
		reads.scansKeyspace = reads.scansKeyspace || last == 0 && !counted
		keys = appendKeys(keys[:0], spec, args)
		for _, key := range keys {
			reads.keys.Add(key)
		}
	}
	reads.encoded = request.Bytes()
	return reads, rest
}

// appendKeys appends those of args that are keys.
func appendKeys(keys [][]byte, spec *command.Spec, args [][]byte) [][]byte {
	_, last, counted := spec.KeyPositions()
	if last < 0 {
		last = len(args)
	}
	keys = append(keys, args[:last]...)
	if counted {
		count, _ := command.ParseInt(args[last])
		args = args[last+1:]
		keys = append(keys, args[:min(max(count, 0), int64(len(args)))]...)
	}
	return keys
}

// view is the part of the keyspace that some reads can see. It shares values
// with the keyspace, which copies one before changing it in place.
type view struct {
	*Reads
	first     int     // the index of its first reply
	named     []entry // by id in keys; the form of a missing or expired key is 0
	copyCount int64   // the members, items and keys that it may cause to be copied

	// Only for a listing: every key, and by id its form, which is 0 once it has expired.
	names iter.Seq2[uint32, []byte]
	forms []form
}

// expiredTime is an expiry before any time.
const expiredTime = math.MinInt64

// newView looks up the keys of reads. Call markShared before the keyspace changes.
func (c *call) newView(reads *Reads) *view {
	v := &view{Reads: reads, first: c.replyCount, named: make([]entry, 0, reads.keys.Len())}
	var (
		keys [64][]byte
		ids  [64]uint32
	)
	for len(v.named) < reads.keys.Len() {
		n := min(len(keys), reads.keys.Len()-len(v.named))
		for i := range n {
			keys[i] = reads.keys.Name(uint32(len(v.named) + i))
		}
		c.ks.keys.FindAll(keys[:n], ids[:])
		for _, id := range ids[:n] {
			var e entry
			if id != zset.None {
				e = c.ks.entries.getCopy(id, nil)
			}
			if !c.isAlive(e.expiry) {
				e = entry{}
			}
			v.named = append(v.named, e)
		}
	}
	for i := range v.named {
		switch e := &v.named[i]; e.form {
		case formPagedSet:
			v.copyCount += int64(e.size())
		case formPagedList:
			v.copyCount += int64(e.list().length)
		}
	}
	if v.scansKeyspace {
		v.copyCount += int64(c.ks.Len())
	}
	return v
}

// markShared makes v independent of what is applied from now on.
func (c *call) markShared(v *view) {
	ks := c.ks
	for i := range v.named {
		if e := &v.named[i]; e.form != 0 && !e.fitsRecord() { // a record was copied by decoding
			ks.entries.getBox(e.id).shared = true
		}
	}
	if !v.scansKeyspace {
		return
	}
	v.names, v.forms = ks.keys.Snapshot(0, (ks.keys.Cap()+63)/64*64), make([]form, ks.keys.Cap())
	for id := range ks.keys.IDs(0, ks.keys.Cap()) {
		if valueForm, expiry := ks.entries.getHeader(id); c.isAlive(expiry) {
			v.forms[id] = valueForm
		}
	}
}

// copyIfShared copies e's value if a view may be reading it, so that the caller can change it in place.
func (ks *Keyspace) copyIfShared(e *entry) {
	if !e.shared {
		return
	}
	e.shared = false
	if ks.countUnfinishedReads() == 0 {
		return
	}
	switch container := e.container.(type) {
	case *paged:
		e.container = &paged{container.Clone(), container.markedAtSave}
	case *list:
		e.container = container.clone()
	default:
		e.data = bytes.Clone(e.data)
	}
}

// buildKeyspace returns the contents of v after markShared, in a form that commands can read.
func (v *view) buildKeyspace() *Keyspace {
	ks := New()
	if !v.scansKeyspace {
		ks.keys = v.keys
		for id, e := range v.named {
			e.id = uint32(id)
			ks.storeInView(e)
		}
		return ks
	}
	ks.keys.Grow(len(v.forms))
	for id, name := range v.names {
		ks.keys.AddAt(id, name) // the same ids, so that SCAN's cursors stay valid
		ks.storeInView(entry{id: id, form: v.forms[id]})
	}
	for _, e := range v.named {
		if e.form != 0 {
			ks.storeInView(e)
		}
	}
	return ks
}

// storeInView stores e, or an expired key if its form is 0.
func (ks *Keyspace) storeInView(e entry) {
	if e.form == 0 {
		e.form, e.expiry = formShortString, expiredTime
		ks.expiries.Set(deadline{expiredTime, e.id}) // for DBSIZE
	}
	ks.entries.store(&e)
}
