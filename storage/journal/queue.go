package journal

import (
	"errors"
	"runtime"
	"sync"
)

var errClosed = errors.New("the server is shutting down")

// waiter is a batch whose caller waits for it to be stored.
type waiter struct {
	batch *Batch
	// blocks is those that are not yet in a commit.
	blocks []block
	done   chan error
}

func newWaiter(b *Batch) *waiter {
	b.encode()
	return &waiter{batch: b, blocks: b.blocks, done: make(chan error, 1)}
}

// queue holds the batches that wait for a commit. Those that arrive during one share the next.
type queue struct {
	mu      sync.Mutex
	arrived sync.Cond
	waiting []*waiter
	closed  bool
	writing sync.WaitGroup
}

func (q *queue) start(w *writer) {
	q.arrived.L = &q.mu
	q.writing.Go(func() { q.serve(w) })
}

// stop returns once the waiting batches are answered.
func (q *queue) stop() {
	q.mu.Lock()
	q.closed = true
	q.mu.Unlock()
	q.arrived.Signal()
	q.writing.Wait()
}

func (q *queue) push(w *waiter) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return errClosed
	}
	q.waiting = append(q.waiting, w)
	q.arrived.Signal()
	return nil
}

// serve commits until the queue is closed and empty.
func (q *queue) serve(w *writer) {
	var inHand []*waiter
	for {
		if len(inHand) == 0 {
			q.waitForWork()
		}
		// A sync costs about as much as a request, so those that are ready to run get
		// the chance to share it. On an idle server this takes no time.
		runtime.Gosched()
		inHand = append(inHand, q.take()...)
		if len(inHand) == 0 {
			return
		}
		answered, err := w.write(inHand)
		for _, waiting := range inHand[:answered] {
			waiting.done <- err
		}
		inHand = inHand[answered:]
	}
}

func (q *queue) waitForWork() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.waiting) == 0 && !q.closed {
		q.arrived.Wait()
	}
}

func (q *queue) take() []*waiter {
	q.mu.Lock()
	defer q.mu.Unlock()
	taken := q.waiting
	q.waiting = nil
	return taken
}
