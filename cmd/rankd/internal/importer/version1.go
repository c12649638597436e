package importer

import (
	"encoding/base64"
	"encoding/binary"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/rankd/rankd/engine/api"
)

// Version 1 of rankd stored each run of consecutive rows in two marks, which boards still hold:
//
//	rankd-import/1/run/<legacyRun in base64>   1 + how many of its rows, in time order, are applied
//	rankd-import/1/slot/<n>                    a hash of the name of the board's nth run
const legacyMarkPrefix = markFamily + "1/"

type legacyRun struct {
	Slot         int64
	File         fileID
	OrderHash    uint64 // of the rows and their positions
	AppliedCount int64  // stored as the mark's position, not in its name
}

func (h *history) addLegacyRuns(marks map[string]int64) error {
	const runPrefix, slotPrefix = legacyMarkPrefix + "run/", legacyMarkPrefix + "slot/"
	namesByHash := map[int64]string{}
	for name := range marks {
		switch {
		case strings.HasPrefix(name, runPrefix):
			namesByHash[int64(xxhash.Sum64String(name)>>11|1)] = name
		case strings.HasPrefix(name, markFamily) && !strings.HasPrefix(name, legacyMarkPrefix) && name != historyMark:
			return api.ErrConflict.New("newer_import", "a newer rankd has imported into this board: use that version")
		}
	}
	for slot := int64(0); ; slot++ {
		slotName := slotPrefix + strconv.FormatInt(slot, 10)
		if marks[slotName] == 0 {
			return nil
		}
		name, run := namesByHash[marks[slotName]], new(legacyRun)
		data, err := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(name, runPrefix))
		if err == nil {
			_, err = binary.Decode(data, binary.LittleEndian, run)
		}
		run.AppliedCount = marks[name] - 1
		if err != nil || run.Slot != slot || run.File.RowCount < 1 || run.AppliedCount < 0 || run.AppliedCount > run.File.RowCount {
			return api.ErrConflict.New("foreign_mark", "the board's mark %q was moved by something other than rankd import", slotName)
		}
		h.files = append(h.files, &importedFile{fileID: run.File, isComplete: run.AppliedCount == run.File.RowCount, legacy: run})
	}
}

// markInterruptedRun marks as imported those of rows that run applied.
func (p *planner) markInterruptedRun(rows indexRange, run *legacyRun) error {
	// Rows with equal times were applied in file order, so that order must be unchanged.
	var orderHash uint64
	for index := rows.from; index < rows.to; index++ {
		single, err := p.file.readDigest(indexRange{index, index + 1})
		if err != nil {
			return err
		}
		orderHash += mixHash(single.Content, uint64(index-rows.from))
	}
	if orderHash != run.OrderHash {
		return newReorderedError()
	}
	remaining := run.AppliedCount
	return p.file.visitSorted(func(r *record) error {
		if remaining > 0 && rows.contains(r.index) {
			p.markImported(r.index)
			remaining--
		}
		return nil
	})
}
