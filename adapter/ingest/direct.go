package ingest

// MemoryErr returns the refusal of the request's account, if there was one. After it
// the request takes no more entries, so work on further ones is wasted.
func (r *Request) MemoryErr() error { return r.meter.err }
