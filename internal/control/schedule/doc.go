// Package schedule decides when each key of a controller runs, and remembers why.
//
// All that is known of a key is one entry, under one lock: when it is due, its priority, its
// failures, the causes of its next run, and what it has lately written. The decisions are
// plain functions of their inputs and the time:
//
//	table       when a key is due, and which goes next   table.go, order.go
//	keyState    why it is to run                         key.go, causes.go
//	history     which events it has brought on itself    history.go, echo.go, loop.go
//
// Two shells add the lock, the clock and the timers. [Queue] is the table alone, and is what
// package queue gives to users. [Scheduler] is that same Queue with a keyState in each entry.
//
// The lock is the last in any order: under it no objects are compared, and no observer,
// rate limiter or queue of the user's is called.
package schedule
