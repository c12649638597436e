package state

import (
	"sync"
)

// An encodedResult is a future for the stored form of a [Result].
type encodedResult struct {
	mu        sync.Mutex
	value     []byte // nil until resolved
	callbacks []func([]byte)
}

func (e *encodedResult) resolve(value []byte) {
	e.mu.Lock()
	callbacks := e.callbacks
	e.value, e.callbacks = value, nil
	e.mu.Unlock()
	for _, callback := range callbacks {
		callback(value)
	}
}

// onResolve calls f with the value: at once if there is one, and otherwise from resolve.
func (e *encodedResult) onResolve(f func([]byte)) {
	e.mu.Lock()
	value := e.value
	if value == nil {
		e.callbacks = append(e.callbacks, f)
	}
	e.mu.Unlock()
	if value != nil {
		f(value)
	}
}

// peek returns the value, or nil if there is none yet.
func (e *encodedResult) peek() []byte {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.value
}

func (e *encodedResult) wait() []byte {
	if value := e.peek(); value != nil {
		return value
	}
	resolved := make(chan []byte, 1)
	e.onResolve(func(value []byte) { resolved <- value })
	return <-resolved
}
