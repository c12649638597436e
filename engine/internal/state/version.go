package state

import (
	"github.com/rankd/rankd/engine/api"
	"github.com/rankd/rankd/engine/internal/board"
)

// The format versions. A state starts at FirstVersion and follows that version's
// rules, byte for byte, until it applies [KindUpgrade].
const (
	FirstVersion  = 1
	LatestVersion = 2
)

// ErrUpgradePending refuses a write that needs a later format version than the state has.
var ErrUpgradePending = api.ErrUnavailable.New("upgrade_pending",
	"this write needs format version %d, which starts once every member runs a release that supports it; upgrade or remove the older members", LatestVersion)

// Version returns the format version of the state.
func (s *State) Version() uint8 { return uint8(s.version.Load()) }

// RequiredVersion returns the lowest format version of an entry that can hold op.
func (op *Op) RequiredVersion() uint8 { return getRequiredVersion(op.Kind, op.Body) }

func getRequiredVersion(kind Kind, body []byte) uint8 {
	switch {
	case kind >= KindUpgrade, kind == KindDrop && len(body) > 0:
		return 2
	case kind == KindBoard:
		return board.RequiredVersion(body)
	}
	return FirstVersion
}

// upgrade is idempotent, because several members may log it.
// A new database passes startBody, so that it is never seen at the first version.
func (s *State) upgrade(startBody []byte, w *write) error {
	if len(startBody) > 0 || s.Bootstrap() == nil {
		if err := s.start(startBody); err != nil {
			return err
		}
	}
	if s.Version() == LatestVersion {
		return nil
	}
	for _, p := range s.listPartitions() {
		s.enqueueBackground(p, w)
	}
	s.version.Store(LatestVersion)
	return nil
}

func isKnownVersion(version uint64) bool { return FirstVersion <= version && version <= LatestVersion }
