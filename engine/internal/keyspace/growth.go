package keyspace

import (
	"iter"
	"strings"

	"github.com/rankd/rankd/engine/command"
)

// Upper estimates of heap bytes, for admission. Names count twice, because the next checkpoint copies them.
const (
	bytesPerArgument  = 64   // a key, a member or a list item, beyond its text
	bytesPerCommand   = 64   // a boxed entry
	bytesPerLongValue = 1536 // the fixed cost of a paged set, which one long name causes
	bytesPerMember    = 72   // of a paged set, beyond its name
	bytesPerSaved     = 10   // of a renamed set, which the next checkpoint copies whole
	bytesPerSorted    = 56   // held for each member only while a set is built

	// maxMeasuredRange is the longest range whose names are measured one by one.
	maxMeasuredRange = 1000
)

// EstimateArgumentGrowth bounds the heap bytes that a request adds from its own
// arguments. That is all of its growth, unless it [command.Request.CopiesValues].
func EstimateArgumentGrowth(request *command.Request) (size int64) {
	for spec, args := range iterateCommands(request) {
		if !spec.Grows() {
			continue
		}
		fixedSize := bytesPerCommand
		for _, arg := range args {
			size += int64(bytesPerArgument + 2*len(arg))
			if len(arg) > maxSmallName {
				fixedSize = bytesPerLongValue
			}
		}
		size += int64(fixedSize)
	}
	return size
}

// iterateCommands yields each command of a request. Its args are valid until the next.
func iterateCommands(request *command.Request) iter.Seq2[*command.Spec, [][]byte] {
	return func(yield func(*command.Spec, [][]byte) bool) {
		buffer := make([][]byte, 0, 8)
		for reader := request.Reader(); reader.More(); {
			spec, args, _ := reader.Next(buffer) // a Request holds only valid commands
			buffer = args
			if spec != nil && !yield(spec, args) {
				return
			}
		}
	}
}

// SelectReads returns the commands of request that only read, or nil if there are none.
func SelectReads(request *command.Request) (reads *command.Request) {
	for spec, args := range iterateCommands(request) {
		if spec.Writes() {
			continue
		}
		if reads == nil {
			reads = new(command.Request)
		}
		reads.Append(spec, args)
	}
	return reads
}

// EstimateReplies returns the bytes of the replies to reads at now, or their limit if the reads are long.
func (ks *Keyspace) EstimateReplies(reads *command.Request, now int64) (size int64) {
	replies, err := ks.Read(reads.Bytes(), now)
	if err != nil {
		return command.MaxReply
	}
	for _, reply := range replies {
		size += int64(reply.Size())
	}
	return size
}

// setSize bounds the size of a sorted set.
type setSize struct{ members, nameBytes int64 }

// add saturates, far above any real size, since a chain of unions can double at each step.
func (s setSize) add(other setSize) setSize {
	const limit = 1 << 40
	return setSize{min(s.members+other.members, limit), min(s.nameBytes+other.nameBytes, limit)}
}

func (s setSize) min(other setSize) setSize {
	return setSize{min(s.members, other.members), min(s.nameBytes, other.nameBytes)}
}

func (s setSize) heapBytes() int64 { return s.members*bytesPerMember + 2*s.nameBytes }

// estimator follows the sizes of sets through a request without running it. It
// ignores what only shrinks a set, and takes the sources of a union as disjoint.
type estimator struct {
	call
	changes map[string]sizeChange
	stored  map[string]int64 // the heap bytes counted for the latest result stored at each key
}

// sizeChange is what the commands so far have done to one key.
type sizeChange struct {
	added      setSize
	isReplaced bool // added is the whole set
}

// EstimateCopies bounds the peak heap growth, in bytes, that the Z*STORE and RENAME
// commands of request would cause at now. It changes no data.
func (ks *Keyspace) EstimateCopies(request *command.Request, now int64) (peak int64) {
	e := estimator{call{ks: ks, now: now}, map[string]sizeChange{}, map[string]int64{}}
	var growth int64
	for spec, args := range iterateCommands(request) {
		e.cmd = spec
		switch name := spec.Name(); {
		case name == "zadd" || name == "zincrby":
			e.addMembers(args[0], args[1:])
		case name == "rename":
			size := e.getSize(args[0])
			e.changes[string(args[1])] = sizeChange{size, true}
			delete(e.stored, string(args[0])) // it remains in memory under the new key
			peak = max(peak, growth+size.members*bytesPerSaved+size.nameBytes)
		case strings.HasSuffix(name, "store"):
			size := e.estimateResult(args)
			growth += size.heapBytes()
			peak = max(peak, growth+size.members*bytesPerSorted)
			// A result that this request stored is freed when it is overwritten.
			growth -= e.stored[string(args[0])]
			e.stored[string(args[0])] = size.heapBytes()
			e.changes[string(args[0])] = sizeChange{size, true}
		}
		ks.endCommand()
	}
	return peak
}

func (e *estimator) addMembers(key []byte, args [][]byte) {
	change := e.changes[string(key)]
	for _, arg := range args {
		change.added.nameBytes += int64(len(arg))
	}
	change.added.members += int64(len(args) / 2)
	e.changes[string(key)] = change
}

func (e *estimator) getSize(key []byte) setSize {
	change := e.changes[string(key)]
	if change.isReplaced {
		return change.added
	}
	set, _ := e.findTyped(key, typeSet)
	size := setSize{int64(set.size()), int64(len(set.packed()))}
	if p := set.paged(); p != nil {
		size.nameBytes = int64(p.NameBytes())
	}
	return size.add(change.added)
}

// estimateResult bounds the set that the current Z*STORE command stores.
func (e *estimator) estimateResult(args [][]byte) (size setSize) {
	sources := appendKeys(nil, e.cmd, args)[1:]
	if len(sources) == 0 {
		return size
	}
	size = e.getSize(sources[0])
	switch e.cmd.Name() {
	case "zrangestore":
		return size.min(e.estimateRange(args[1:], size))
	case "zinterstore":
		for _, key := range sources[1:] {
			size = size.min(e.getSize(key))
		}
	case "zunionstore":
		seen := map[string]bool{string(sources[0]): true}
		for _, key := range sources[1:] {
			if !seen[string(key)] {
				seen[string(key)] = true
				size = size.add(e.getSize(key))
			}
		}
	}
	return size
}

// estimateRange bounds a range of a source whose size is sourceSize.
func (e *estimator) estimateRange(args [][]byte, sourceSize setSize) setSize {
	change := e.changes[string(args[0])]
	selected, err := e.parseSelection(args, zrange{}, true)
	if err != nil || change.isReplaced {
		return sourceSize
	}
	size := setSize{int64(selected.len()), sourceSize.nameBytes}
	if selected.len() <= maxMeasuredRange {
		size.nameBytes = 0
		for name := range selected.set.members(selected.span) {
			size.nameBytes += int64(len(name))
		}
	}
	return size.add(change.added)
}
