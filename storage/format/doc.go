// Package format encodes what the data tables hold: OpenTSDB's row keys and
// cells, and the packed cells that carry what a stock TSD cannot read.
//
// It is made of pure functions and plain buffers; a buffer belongs to one
// goroutine at a time.
package format
