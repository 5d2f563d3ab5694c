// Package opentsdb stands in for a stock TSD: it serves OpenTSDB's HTTP API and
// telnet protocol.
//
// An API is safe for concurrent use. The parsers lend out slices of the
// request's buffer, which are valid only until that request is committed.
package opentsdb
