package board

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// minPipelinedBlocks is the block count from which a second core saves more than waking it costs.
const minPipelinedBlocks = 8

// runPipeline calls first and then second for each of blockCount blocks, in
// order. first may run ahead on another core, so the two must share no state
// but the blocks that first has finished.
//
// The caller alternates between the stages until a helper goroutine gets a core
// and takes over the first. It does not wait for the helper, because as a
// batch begins, the other core is busy with the response to the previous one.
func runPipeline(blockCount int, first, second func(block int)) {
	var finishedCount atomic.Int64 // by first
	var firstOwner sync.Mutex
	// Each wait is for one block, which is shorter than parking and waking a thread.
	runFirstUntil := func(count int) {
		for finishedCount.Load() < int64(count) {
			if !firstOwner.TryLock() {
				runtime.Gosched()
				continue
			}
			for block := int(finishedCount.Load()); block < count; block++ {
				first(block)
				finishedCount.Add(1)
			}
			firstOwner.Unlock()
		}
	}
	var helper sync.WaitGroup
	defer helper.Wait()
	defer finishedCount.Store(int64(blockCount)) // if first panics here, firstOwner stays locked and the helper must stop waiting
	helper.Go(func() { runFirstUntil(blockCount) })
	for block := range blockCount {
		runFirstUntil(block + 1)
		second(block)
	}
}
