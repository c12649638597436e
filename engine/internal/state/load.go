package state

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rankd/rankd/engine/internal/board"
)

// Load gives a new state one chunk. Keys must ascend. It does not retain value.
func (s *State) Load(key string, value []byte) error {
	if key == headKey {
		return s.loadHead(value)
	}
	if s.Bootstrap() == nil || key == "" {
		return newCorruptError("the checkpoint lacks its first chunk")
	}
	switch prefix, rest := key[:1], key[1:]; prefix {
	case idempotencyPrefix:
		return s.idempotency.load(rest, value)
	case boardPrefix:
		return s.loadBoardChunk(rest, value)
	case keysPrefix:
		return s.keys.Load(rest, value)
	case metadataPrefix:
		s.metadata.load(rest, value)
		return nil
	case sessionsPrefix:
		return s.sessions.load(rest, value)
	}
	return newFormatError("the chunk %q", key)
}

func (s *State) loadHead(value []byte) error {
	r := newReader(value)
	fieldCount, version := r.array(), r.uint()
	if r.err == nil && !isKnownVersion(version) {
		return newFormatError("a checkpoint of version %d", version)
	}
	s.version.Store(uint32(version))
	s.now.Store(r.int())
	s.bootstrap.Store(decodeBootstrap(r))
	s.loadedBlockID = r.uint()
	if fieldCount != headFields || !IsValidTime(s.Now()) {
		r.fail(fmt.Errorf("%d fields and the time %d", fieldCount, s.Now()))
	}
	return r.end("the checkpoint's first chunk")
}

func (s *State) loadBoardChunk(key string, value []byte) error {
	name, ownKey, _ := strings.Cut(key, separator)
	if s.loading == nil || s.loading.name != name {
		if err := s.finishLoadingBoard(); err != nil {
			return err
		}
		p := s.addPartition(strings.Clone(name))
		p.board.Store(board.New(p.name, p.account))
		p.encoded, p.isSaved, p.latestTime, s.loading = []byte{}, true, s.Now(), p
		s.boardCount.Add(1)
		s.schedule.markActive(p)
	}
	s.loading.appendEncoded(ownKey, value)
	return wrapBoardError(name, s.loading.board.Load().Load(ownKey, value))
}

// finishLoadingBoard follows a board's last chunk. It leaves a small board encoded, so that a load needs no more memory than the boards did.
func (s *State) finishLoadingBoard() error {
	p := s.loading
	if p == nil {
		return nil
	}
	s.loading = nil
	if err := p.board.Load().Loaded(); err != nil {
		return wrapBoardError(p.name, err)
	}
	p.publishSummary()
	if p.encoded != nil {
		p.encoded = slices.Clone(p.encoded)
		p.dropDecoded()
	}
	return nil
}

// Loaded ends a run of Load, whose chunks were saved at index.
func (s *State) Loaded(index uint64) error {
	s.applied.Store(index)
	if err := s.finishLoadingBoard(); err != nil {
		return err
	}
	if err := s.idempotency.finishLoad(s.loadedBlockID); err != nil {
		return err
	}
	defer s.publishKeyspaceStats()
	return s.keys.Loaded()
}

func wrapBoardError(name string, err error) error {
	if err != nil {
		return fmt.Errorf("board %q: %w", name, err)
	}
	return nil
}
