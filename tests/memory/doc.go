// Package memory runs the real binary under --memory.limit=1GiB through the
// costliest inputs that the default limits allow, beside an ordinary client.
package memory
