package board

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"fmt"
	"time"

	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board/calendar"
	"github.com/rankd/rankd/engine/internal/board/chunk"
	"github.com/rankd/rankd/engine/internal/board/item"
	"github.com/rankd/rankd/engine/internal/codec"
)

// A logged patch is a byte of these flags, bytes(item), [bytes(meta)], [bytes(tags)], [uvarint created at].
const (
	patchSetsMeta = 1 << iota
	patchSetsTags
	patchHides
	patchShows
	patchSetsCreatedAt
)

// EncodePatches appends the change that applies all of the patches, in order.
func EncodePatches(dst []byte, patches []api.Patch) ([]byte, error) {
	if err := api.CheckPatchCount(len(patches)); err != nil {
		return dst, err
	}
	change := append(dst, changePatches)
	var tags item.TagList
	for i, p := range patches {
		meta := jsontext.Value(bytes.Clone(p.Meta))
		problem := cmp.Or(api.CheckText("item", []byte(p.Item)), tags.Set(p.Tags))
		if len(meta) > 0 && (meta.Compact(jsontext.AllowInvalidUTF8(false)) != nil || meta.Kind() != '{' && meta.Kind() != 'n') {
			problem = cmp.Or(problem, "meta "+api.Quote(p.Meta)+" must be a JSON object")
		}
		hasCreatedAt := !p.CreatedAt.IsZero()
		if hasCreatedAt && (p.CreatedAt.Unix() < 0 || p.CreatedAt.Unix() >= api.MaxTime/calendar.Second) {
			problem = cmp.Or(problem, "created_at "+p.CreatedAt.Format(time.RFC3339)+" must be from 1970 to 2199")
		}
		if problem != "" {
			return dst, api.NewPatchError(api.ErrInvalid, i, problem)
		}
		if len(meta) > api.MaxMeta {
			return dst, api.NewPatchError(api.ErrTooLarge, i, fmt.Sprintf("meta has %d bytes, and the limit is %d (16 KiB)", len(meta), api.MaxMeta))
		}
		flags := flagIf(meta.Kind() == '{', patchSetsMeta) | flagIf(p.Tags != nil, patchSetsTags) | flagIf(hasCreatedAt, patchSetsCreatedAt) |
			flagIf(p.Hidden != nil && *p.Hidden, patchHides) | flagIf(p.Hidden != nil && !*p.Hidden, patchShows)
		if flags&patchSetsMeta == 0 || string(meta) == "{}" {
			meta = nil
		}
		change = codec.AppendBytes(append(change, flags), p.Item)
		if flags&patchSetsMeta != 0 {
			change = codec.AppendBytes(change, meta)
		}
		if flags&patchSetsTags != 0 {
			change = codec.AppendBytes(change, tags.Encoded)
		}
		if hasCreatedAt {
			change = chunk.AppendUints(change, p.CreatedAt.Unix())
		}
		change[len(dst)] |= flagIf(len(meta) > 0 || len(p.Tags) > 0, flagGrows) | flagIf(hasCreatedAt, flagVersion2)
	}
	return change, nil
}

type loggedPatch struct {
	flags          byte
	id, meta, tags []byte
	createdAt      int64
}

func isValidID(id []byte) bool { return len(id) > 0 && len(id) <= api.MaxText }

func readPatch(r *codec.Reader) (p loggedPatch) {
	p.flags, p.id = r.Byte(), r.Bytes()
	if p.flags&patchSetsMeta != 0 {
		p.meta = r.Bytes()
	}
	if p.flags&patchSetsTags != 0 {
		p.tags = r.Bytes()
	}
	if p.flags&patchSetsCreatedAt != 0 {
		p.createdAt = int64(r.Uint(api.MaxTime / calendar.Second))
	}
	r.Require(p.flags < 2*patchSetsCreatedAt && isValidID(p.id) && item.IsTagList(p.tags))
	return p
}

func (b *Board) patch(r *codec.Reader) error {
	for r.More() {
		p := readPatch(r)
		if !r.OK() {
			return b.newUnreadableError()
		}
		row, isKnown := b.findItem(p.id)
		if !isKnown {
			row, _ = b.items.Add(p.id)
		}
		if p.flags&patchHides != 0 {
			b.setFlags(row, b.items.Flags(row)|item.Hidden)
		} else if p.flags&patchShows != 0 && b.items.IsDeleted(row) && b.version >= 2 {
			row = b.unblockItem(row, p.id)
		} else if p.flags&patchShows != 0 {
			b.setFlags(row, 0)
		}
		if p.flags&patchSetsMeta != 0 {
			b.items.SetMeta(row, p.meta)
		}
		if p.flags&patchSetsTags != 0 {
			b.items.SetTags(row, p.tags)
		}
		if p.flags&patchSetsCreatedAt != 0 {
			b.items.SetCreatedAt(row, p.createdAt)
		}
	}
	b.growth.itemCount.Store(int64(b.items.Len()))
	return nil
}

func (b *Board) setFlags(row uint32, flags item.Flags) {
	b.deletedCount += int(flagIf(flags&item.Deleted != 0, 1)) - int(flagIf(b.items.IsDeleted(row), 1))
	if !b.items.SetFlags(row, flags) || b.itemScope().history.Totals.Counts.IsRowEmpty(row) {
		return
	}
	for _, w := range b.charted {
		w.charts.invalidateAll()
	}
}
