package state

import (
	"sync"
)

// A goroutineGroup is a [sync.WaitGroup] that may be added to while it is waited
// for, as by a read of a state that a snapshot has just replaced.
type goroutineGroup struct {
	mu    sync.Mutex
	count int
	idle  chan struct{} // closed when count falls to 0; nil while nothing waits
}

func (g *goroutineGroup) start(f func()) {
	g.mu.Lock()
	g.count++
	g.mu.Unlock()
	go func() {
		f()
		g.mu.Lock()
		defer g.mu.Unlock()
		g.count--
		if g.count == 0 && g.idle != nil {
			close(g.idle)
			g.idle = nil
		}
	}()
}

func (g *goroutineGroup) wait() {
	g.mu.Lock()
	if g.count > 0 && g.idle == nil {
		g.idle = make(chan struct{})
	}
	idle := g.idle
	g.mu.Unlock()
	if idle != nil {
		<-idle
	}
}
