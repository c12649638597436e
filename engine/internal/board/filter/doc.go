// Package filter stores what a board remembers about single events.
//
// [Records] holds the events that have an actor, for once, cooldown, unique and
// undo. [Dedupe] holds event ids. Each is an append-only log in pages of 1,024
// records, so that a checkpoint writes only the pages that changed and expiry
// drops only the oldest. Each has an index, which is derived on load.
// Neither the records nor the index entries hold pointers, so the garbage
// collector does not scan them.
//
// Nothing here locks or reads a clock. Saved bytes and the order of every result
// depend only on the calls made, never on restarts or on the layout in memory.
//
// Save reports the chunks that changed since the last Save or Load. Each encode
// function may run later, on any goroutine and without the caller's lock; a nil
// one deletes its chunk. Load takes the chunks in ascending order of key, and
// fails its reader on corrupt data, after which the table must be discarded.
package filter
