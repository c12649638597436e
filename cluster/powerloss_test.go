package cluster

import (
	"bytes"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/rankd/rankd/cluster/internal/raftstore"
	"github.com/rankd/rankd/engine"
)

// An image is the contents of a data directory's files, by relative path.
type image map[string]string

// readImage reads dir until two reads agree, since checkpoints continue meanwhile.
// Files that are unchanged from previous share its memory.
func readImage(dir string, previous image) image {
	for before := image(nil); ; {
		files := image{}
		err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() || name == "LOCK" {
				return err
			}
			data, err := os.ReadFile(filepath.Join(dir, name))
			files[name] = previous[name]
			if files[name] != string(data) {
				files[name] = string(data)
			}
			return err
		})
		if err == nil && maps.Equal(files, before) {
			return files
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			panic(err)
		}
		before = files
	}
}

func (c *testCluster) writeImage(dir string, files image) {
	c.Helper()
	c.must(os.RemoveAll(dir))
	for name, data := range files {
		path := filepath.Join(dir, name)
		c.must(os.MkdirAll(filepath.Dir(path), 0o700))
		c.must(os.WriteFile(path, []byte(data), 0o600))
	}
}

// A crashPoint is the state of all three members just before or after one raft.db transaction.
type crashPoint struct {
	node       int    // that runs the transaction
	kind       string // of the transaction
	timing     string // "before" or "after"
	files      [3]image
	records    [3]raftstore.Record // as acknowledged to Raft
	entries    [3][]raft.Log       // likewise
	writeCount int                 // acknowledged to the client
}

func (p *crashPoint) String() string {
	return fmt.Sprintf("power loss %s node %d's %s, with %d writes acknowledged", p.timing, p.node, p.kind, p.writeCount)
}

// A crashRecorder runs a cluster and records its crash points.
type crashRecorder struct {
	*testCluster
	random     *rand.Rand
	values     []string // of the writes, in order
	writeCount atomic.Int64

	mu          sync.Mutex // serializes the transactions of all nodes
	stores      [3]*raftstore.Store
	entries     [3][]raft.Log // acknowledged and not deleted
	crashPoints []*crashPoint
}

// newCrashRecorder starts the cluster. Each store's writes pass through injectFault, unless it is nil.
func newCrashRecorder(c *testCluster, seed uint64, injectFault func(raftstore.Database) raftstore.Database) *crashRecorder {
	r := &crashRecorder{testCluster: c, random: rand.New(rand.NewPCG(seed, 1))}
	c.setLogBytes(3000)
	for i, n := range c.nodes {
		n.onOpen = func(store *raftstore.Store) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.stores[i], store.DB = store, recordingDatabase{store.DB, r, i, store}
			if injectFault != nil {
				store.DB = injectFault(store.DB)
			}
			store.DB = acknowledgmentTracker{store.DB, &r.mu, &r.entries[i]}
		}
	}
	c.start(0, 1, 2)
	c.waitReady(0, 1, 2)
	return r
}

// acknowledgmentTracker lists the entries that Raft has been told are durable.
type acknowledgmentTracker struct {
	raftstore.Database
	mu      *sync.Mutex
	entries *[]raft.Log
}

func (d acknowledgmentTracker) StoreLogs(entries []*raft.Log) error {
	err := d.Database.StoreLogs(entries)
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, entry := range entries {
		*d.entries = append(*d.entries, *entry)
	}
	return err
}

func (d acknowledgmentTracker) DeleteRange(from, to uint64) error {
	d.mu.Lock()
	*d.entries = slices.DeleteFunc(*d.entries, func(entry raft.Log) bool { return from <= entry.Index && entry.Index <= to })
	d.mu.Unlock()
	return d.Database.DeleteRange(from, to)
}

type recordingDatabase struct {
	raftstore.Database
	recorder *crashRecorder
	node     int
	store    *raftstore.Store
}

func (d recordingDatabase) recordTransaction(kind string, transaction func() error) error {
	d.recorder.mu.Lock()
	defer d.recorder.mu.Unlock()
	d.recorder.addCrashPoint(d.node, kind, "before")
	defer d.recorder.addCrashPoint(d.node, kind, "after")
	return transaction()
}

func (d recordingDatabase) StoreLogs(entries []*raft.Log) error {
	return d.recordTransaction("append", func() error { return d.Database.StoreLogs(entries) })
}

func (d recordingDatabase) DeleteRange(from, to uint64) error {
	kind := "prefix deletion"
	if first, _ := d.FirstIndex(); from > first {
		kind = "suffix deletion"
	} else if last, _ := d.LastIndex(); to >= last {
		kind = "log deletion"
	}
	return d.recordTransaction(kind, func() error { return d.Database.DeleteRange(from, to) })
}

func (d recordingDatabase) Set(key, value []byte) error {
	kind := "new term"
	switch old, next := d.store.Record(), decodeRecord(value); {
	case next.Cluster != old.Cluster:
		kind = "join"
	case next.VoteTerm != old.VoteTerm || next.VoteFor != old.VoteFor:
		kind = "vote"
	case next.Term != old.Term:
	case d.store.HasEntry(next.Snapshot.Index, next.Snapshot.Term):
		kind = "snapshot"
	default:
		kind = "install"
	}
	return d.recordTransaction(kind, func() error { return d.Database.Set(key, value) })
}

func decodeRecord(value []byte) (record raftstore.Record) {
	if err := json.Unmarshal(value[:len(value)-4], &record); err != nil {
		panic(err)
	}
	return record
}

// addCrashPoint copies the acknowledgments first, so that each precedes the read of the files.
func (r *crashRecorder) addCrashPoint(node int, kind, timing string) {
	point, previous := &crashPoint{node: node, kind: kind, timing: timing, writeCount: int(r.writeCount.Load())}, new(crashPoint)
	if len(r.crashPoints) > 0 {
		previous = r.crashPoints[len(r.crashPoints)-1]
	}
	for i, store := range r.stores {
		point.records[i], point.entries[i] = *store.Record(), slices.Clone(r.entries[i])
		point.files[i] = readImage(r.nodes[i].dir, previous.files[i])
	}
	r.crashPoints = append(r.crashPoints, point)
}

// writeValue adds a member to the set "z", whose score is the write's sequence number.
func (r *crashRecorder) writeValue(node, padding int) {
	r.Helper()
	value := strconv.FormatUint(r.random.Uint64(), 36) + strings.Repeat(".", padding)
	r.values = append(r.values, value)
	r.expectReply(1, node, "ZADD", "z", strconv.Itoa(len(r.values)), value)
	r.writeCount.Add(1)
}

// runWorkload causes every kind of transaction, in a seeded order.
func (r *crashRecorder) runWorkload() {
	r.writeValue(0, 0)
	steps := []func(x, y, z int){
		func(x, _, _ int) { r.electLeader(x) },
		func(x, y, _ int) { r.isolateWithUncommittedEntry(x); r.writeValue(y, 0); r.mesh.Heal() },
		func(x, y, z int) {
			r.stop(x)
			r.compactLogsPast(r.nodes[x].buildReport().LastIndex, y, z)
			r.writeValue(z, 0)
			r.start(x)
		},
	}
	for _, i := range r.random.Perm(len(steps)) {
		nodes := r.random.Perm(3)
		steps[i](nodes[0], nodes[1], nodes[2])
		r.waitReady(0, 1, 2)
		r.writeValue(r.random.IntN(3), r.random.IntN(500))
		for node := range 3 {
			r.expectReply(r.writeCount.Load(), node, "ZCARD", "z")
		}
	}
}

// readStore writes file as the raft.db of dir, and passes the opened store to read.
func (r *crashRecorder) readStore(dir, file string, read func(*raftstore.Store) error) error {
	r.writeImage(dir, image{raftstore.RelativePath: file})
	store, err := raftstore.Open(dir, true)
	if err != nil {
		return err
	}
	return errors.Join(read(store), store.Close())
}

// checkDurability stops the cluster, and returns the first acknowledgment that a crash point lost.
func (r *crashRecorder) checkDurability() error {
	r.crash(0, 1, 2)
	dir, votes := r.TempDir(), map[string]string{}
	for _, point := range r.crashPoints {
		for i, files := range point.files {
			err := r.readStore(dir, files[raftstore.RelativePath], func(store *raftstore.Store) error {
				return checkStore(store, point.records[i], point.entries[i], votes)
			})
			if err != nil {
				return fmt.Errorf("%v: node %d: %w", point, i, err)
			}
		}
	}
	return nil
}

// checkStore requires that store holds record and entries. votes accumulates across crash points.
func checkStore(store *raftstore.Store, record raftstore.Record, entries []raft.Log, votes map[string]string) error {
	stored := store.Record()
	if stored.Term < record.Term || stored.VoteTerm < record.VoteTerm || stored.Snapshot.Index < record.Snapshot.Index || stored.Node != record.Node {
		return fmt.Errorf("it has lost the record %+v, and has %+v", record, *stored)
	}
	voteKey := fmt.Sprint(stored.Node, stored.VoteTerm)
	if other, ok := votes[voteKey]; ok && other != stored.VoteFor {
		return fmt.Errorf("it has voted twice in term %d, for %q and %q", stored.VoteTerm, other, stored.VoteFor)
	}
	votes[voteKey] = stored.VoteFor
	for _, expected := range entries {
		var entry raft.Log
		err := store.ReadEntry(expected.Index, &entry)
		if expected.Index > stored.Snapshot.Index && (err != nil || entry.Term != expected.Term || !bytes.Equal(entry.Data, expected.Data)) {
			return fmt.Errorf("it has lost entry %d", expected.Index)
		}
	}
	return nil
}

// restartFrom restarts the cluster from point. The node that was writing and one
// other must have every acknowledged write between them, and the third must then converge.
func (r *crashRecorder) restartFrom(point *crashPoint) {
	for i, n := range r.nodes {
		n.onOpen = nil
		r.writeImage(n.dir, point.files[i])
	}
	second := (point.node + 1 + r.random.IntN(2)) % 3
	startOrder := [][]int{{point.node, second}, {3 - point.node - second}}
	if point.writeCount == 0 { // the bootstrap may be incomplete, and needs all three
		startOrder = [][]int{{0, 1, 2}}
	}
	for _, nodes := range startOrder {
		r.start(nodes...)
		r.waitReady(nodes...)
	}
	// The write that was in flight may have been logged.
	count := r.getReply(point.node, "ZCARD", "z")
	if int(count) != point.writeCount && int(count) != point.writeCount+1 {
		r.Fatalf("it holds %d writes", count)
	}
	for i := range r.nodes {
		r.expectReply(count, i, "ZCARD", "z")
		for index, value := range r.values[:count] {
			if score, err := runCommand(engine.Local(r.Context()), r.nodes[i].db, "ZSCORE", "z", value); score != int64(index+1) {
				r.Fatalf("on node %d write %d reads %d, %v", i, index+1, score, err)
			}
		}
	}
	r.crash(0, 1, 2)
	for _, n := range r.nodes {
		r.must(checkDirectory(n.dir))
	}
}

// tearWrite returns a raft.db between before and after: bbolt has written a random
// subset of the new pages' sectors, and not the meta page that refers to them.
func tearWrite(before, after string, random *rand.Rand) string {
	const sectorSize = 512
	file := make([]byte, max(len(before), len(after)))
	copy(file, before)
	for offset := 2 * os.Getpagesize(); offset < len(after); offset += sectorSize {
		if random.IntN(2) == 0 {
			copy(file[offset:], after[offset:offset+sectorSize])
		}
	}
	return string(file)
}

// checkTornWrites requires that a torn transaction has no effect, and that every kind occurred.
func (r *crashRecorder) checkTornWrites() {
	dir, kindCounts := r.TempDir(), map[string]int{}
	dumpStore := func(file string) (contents string) {
		r.must(r.readStore(dir, file, func(store *raftstore.Store) error {
			first, _ := store.FirstIndex()
			last, _ := store.LastIndex()
			contents = fmt.Sprint(*store.Record(), first, last)
			return store.ReplayCommands(0, func(_ uint64, data []byte) error { contents += string(data); return nil })
		}))
		return contents
	}
	for pair := range slices.Chunk(r.crashPoints, 2) {
		point := pair[0]
		kindCounts[point.kind]++
		before, after := point.files[point.node][raftstore.RelativePath], pair[1].files[point.node][raftstore.RelativePath]
		if dumpStore(tearWrite(before, after, r.random)) != dumpStore(before) {
			r.Errorf("%v: part of the transaction is visible", point)
		}
	}
	for _, kind := range []string{"join", "new term", "vote", "append", "suffix deletion", "snapshot", "prefix deletion", "install", "log deletion"} {
		if kindCounts[kind] == 0 {
			r.Errorf("the workload has no %s", kind)
		}
	}
}

// The seed determines the workload, and Raft's timing the rest. Set RANKD_SEED for others.
func TestPowerLossAtEveryTransaction(t *testing.T) {
	simulate(t, 3, func(c *testCluster) {
		seed, _ := strconv.ParseUint(os.Getenv("RANKD_SEED"), 10, 64)
		r := newCrashRecorder(c, seed, nil)
		r.runWorkload()
		r.must(r.checkDurability())
		r.checkTornWrites()

		restartedKinds := map[string]bool{}
		for i, point := range r.crashPoints {
			// A next point with the same files has at least as many acknowledgments.
			rest := r.crashPoints[i+1:]
			if len(rest) > 0 && slices.EqualFunc(point.files[:], rest[0].files[:], maps.Equal) || testing.Short() && restartedKinds[point.kind] {
				continue
			}
			restartedKinds[point.kind] = true
			r.Logf("restarting after %v", point)
			r.restartFrom(point)
		}
	})
}

// lateAppendDatabase acknowledges entries at once, and stores them on the next append.
type lateAppendDatabase struct {
	raftstore.Database
	pending []*raft.Log
}

func (d *lateAppendDatabase) StoreLogs(entries []*raft.Log) error {
	entries, d.pending = d.pending, entries
	return d.Database.StoreLogs(entries)
}

// lostVoteDatabase acknowledges a vote and does not store it.
type lostVoteDatabase struct{ raftstore.Database }

func (d lostVoteDatabase) Set(key, value []byte) error {
	if record := decodeRecord(value); record.VoteTerm == record.Term {
		return nil
	}
	return d.Database.Set(key, value)
}

// splitVoteDatabase stores a vote in two transactions, as Raft would: the term, then the candidate.
type splitVoteDatabase struct{ raftstore.Database }

func (d splitVoteDatabase) Set(key, value []byte) error {
	old, err := d.Get(key)
	half := decodeRecord(value)
	half.VoteFor = decodeRecord(old).VoteFor
	return errors.Join(err, d.Database.Set(key, half.Encode()), d.Database.Set(key, value))
}

func TestPowerLossIsNoticedWithAFlawedStore(t *testing.T) {
	for expected, injectFault := range map[string]func(raftstore.Database) raftstore.Database{
		"lost entry":      func(d raftstore.Database) raftstore.Database { return &lateAppendDatabase{Database: d} },
		"lost the record": func(d raftstore.Database) raftstore.Database { return lostVoteDatabase{d} },
		"voted twice":     func(d raftstore.Database) raftstore.Database { return splitVoteDatabase{d} },
	} {
		t.Run(expected, func(t *testing.T) {
			simulate(t, 3, func(c *testCluster) {
				r := newCrashRecorder(c, 0, injectFault)
				r.writeValue(0, 0)
				if err := r.checkDurability(); err == nil || !strings.Contains(err.Error(), expected) {
					c.Errorf("got %v, expected %q", err, expected)
				}
			})
		})
	}
}
