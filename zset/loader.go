package zset

import (
	"container/heap"
	"slices"
)

// defaultRunLength is how many entries a Loader sorts at once, which takes about a millisecond.
const defaultRunLength = 16384

// A Loader fills a [Tree] many times faster than Insert, in steps of about a
// millisecond, so that the caller can release a lock between them. It sorts entries
// into runs as they arrive, and then merges the runs into leaves.
type Loader struct {
	dest      *Tree
	runLength int
	runs      runs
	scratch   []entry // for sorting
	// The lowest branches are built as their leaves are, or the last step would visit every leaf.
	leaves          []node // that have no parent yet; nil until the merge starts
	parents         []node
	parentlessCount int // leaves, built or not, that have no parent yet
	remaining       int // entries not yet in a leaf
}

// runs is the contents of a tree to be. During the merge it is a heap, by each run's first entry.
type runs struct {
	Tree
	all []node
}

// Load returns a loader that will replace the tree's contents.
func (t *Tree) Load() *Loader { return t.newLoader(defaultRunLength) }

// newLoader is Load with a chosen run length. One run for all the entries is fastest in total.
func (t *Tree) newLoader(runLength int) *Loader {
	return &Loader{dest: t, runLength: runLength, runs: runs{Tree: Tree{names: t.names}}}
}

// Add takes one more distinct entry, in any order. It must not follow Merge.
func (l *Loader) Add(score uint64, id uint32) {
	r := &l.runs
	name := r.names.Name(id)
	r.shortenCommonPrefix(name, r.all...)
	if len(r.all) == 0 || len(r.all[len(r.all)-1].keys) == l.runLength {
		l.sortLastRun()
		capacity := l.runLength
		if r.count == 0 && capacity == defaultRunLength { // the total is unknown, and often small
			capacity = 0
		}
		r.all = append(r.all, node{keys: make([]entry, 0, capacity)})
	}
	run := &r.all[len(r.all)-1]
	run.keys = append(run.keys, entry{})
	run.keys[len(run.keys)-1].set(score, first8(name[len(r.commonPrefix):]), id)
	r.count++
}

func (l *Loader) sortLastRun() {
	if r := &l.runs; len(r.all) > 0 {
		keys := r.all[len(r.all)-1].keys
		l.scratch = slices.Grow(l.scratch, len(keys))
		r.sort(keys, l.scratch[:len(keys)])
	}
}

// Merge fills one more leaf and reports whether the tree is complete, which ends the loader's use.
func (l *Loader) Merge() (done bool) {
	r := &l.runs
	if l.leaves == nil {
		l.sortLastRun()
		heap.Init(r)
		l.remaining, l.parentlessCount, l.scratch = r.count, countNodes(r.count), nil
	}
	leaf, share := newNode(false), getNextNodeSize(l.remaining)
	for len(leaf.keys) < share {
		run, count := &r.all[0], 1
		if len(r.all) == 1 {
			count = share - len(leaf.keys)
		}
		leaf.keys, run.keys = append(leaf.keys, run.keys[:count]...), run.keys[count:]
		if len(run.keys) == 0 {
			heap.Pop(r)
		} else {
			heap.Fix(r, 0)
		}
	}
	l.leaves = append(l.leaves, leaf)
	l.remaining -= share
	if countNodes(r.count) > 1 && len(l.leaves) == getNextNodeSize(l.parentlessCount) {
		l.parents = append(l.parents, buildBranches(l.leaves))
		l.leaves, l.parentlessCount = l.leaves[:0], l.parentlessCount-len(l.leaves)
	}
	if l.remaining > 0 {
		return false
	}
	r.root = buildBranches(append(l.parents, l.leaves...)) // one of the two is empty
	if r.root.branch == nil {
		r.root.keys = slices.Clone(r.root.keys) // a small tree allocates no more than it uses
	}
	*l.dest = r.Tree
	return true
}

func (r *runs) Len() int           { return len(r.all) }
func (r *runs) Less(i, j int) bool { return r.compare(&r.all[i].keys[0], &r.all[j].keys[0]) < 0 }
func (r *runs) Swap(i, j int)      { r.all[i], r.all[j] = r.all[j], r.all[i] }
func (r *runs) Push(run any)       { r.all = append(r.all, run.(node)) }

func (r *runs) Pop() any {
	r.all = r.all[:len(r.all)-1]
	return nil
}
