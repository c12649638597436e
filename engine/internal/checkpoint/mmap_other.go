//go:build !linux

package checkpoint

import "go.etcd.io/bbolt"

// releasePages leaves the map's pages to the system, which drops them under pressure.
func releasePages(*bbolt.Tx) {}
