package hbase

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/promtsd/promtsd/internal/retry"
	"github.com/promtsd/promtsd/storage/table"
)

const (
	// callsPerServer is how many requests of one batch a server has at a time.
	callsPerServer = 4
	// callBytes is what a request or a reply should weigh.
	callBytes = 2 << 20
)

// batch is an operation on many rows. Its functions, except prepare, run on the
// goroutine of the caller.
type batch struct {
	size int
	key  func(i int) []byte
	// prepare, if set, learns what encode must know of a server.
	prepare func(ctx context.Context, to *conn, held *region) error
	// encode puts some of the first rows into a request, as the items 0, 1, ...,
	// and returns how many.
	encode func(m *multi, to *conn, rows []routedRow) int
	// accept, if set, takes a row's success. Its error ends the batch.
	accept func(i int, o outcome) error
}

// routedRow is the ith row of a batch and its region.
type routedRow struct {
	i      int
	region *region
}

// batchSender sends the batches of one table, as Multi requests.
type batchSender struct {
	pool    *connPool
	locator *locator
	pace    pace
}

// run sends a batch to all its servers at once, and then again the rows that
// failed, regrouped, until none is left.
func (s *batchSender) run(ctx context.Context, b batch) error {
	pending := make([]int, b.size)
	for i := range pending {
		pending[i] = i
		if key := b.key(i); len(key) == 0 || len(key) > table.MaxKeyBytes {
			return fmt.Errorf("HBase table %s: a row key has %d bytes, and must have 1 to %d",
				s.locator.table, len(key), table.MaxKeyBytes)
		}
	}
	// Key order gathers each region's rows, and has every request lock rows in
	// the same order.
	byKey := func(i, j int) int {
		if order := bytes.Compare(b.key(i), b.key(j)); order != 0 {
			return order
		}
		return i - j
	}
	if len(pending) == 0 {
		return nil
	}
	var acceptErr error
	err := s.locator.retry(ctx, func(routes *routes) error {
		slices.SortFunc(pending, byKey)
		r := round{batch: b, pool: s.pool, pace: &s.pace, events: make(chan func())}
		r.run(ctx, routes, pending)
		progressed := len(r.failed) < len(pending)
		pending = r.failed
		acceptErr = r.acceptErr
		switch {
		case acceptErr != nil:
			return nil
		case progressed && isPushBack(r.cause):
			return slowed{r.cause}
		}
		return r.cause
	})
	return cmp.Or(acceptErr, err)
}

// round is one attempt at every pending row of a batch.
type round struct {
	batch
	pool *connPool
	pace *pace
	// Each goroutine that the round starts sends back one function to run.
	events  chan func()
	waiting int

	failed    []int
	cause     error // why they failed
	acceptErr error
}

// queue is the rows that one server has yet to be sent.
type queue struct {
	addr     string
	conn     *conn
	rows     []routedRow
	inFlight int
}

func (r *round) run(ctx context.Context, routes *routes, pending []int) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for _, q := range r.route(routes, pending) {
		r.connect(ctx, routes, q)
	}
	for ; r.waiting > 0; r.waiting-- {
		if r.over() {
			cancel()
		}
		(<-r.events)()
	}
}

// over reports a failure that ends the whole batch. It runs for each row, so the usual case makes no call.
func (r *round) over() bool {
	if r.acceptErr != nil {
		return true
	}
	return r.cause != nil && retry.IsPermanent(r.cause)
}

// route sorts the pending rows into a queue for each server.
func (r *round) route(routes *routes, pending []int) map[string]*queue {
	queues := map[string]*queue{}
	buffer := make([]routedRow, 0, len(pending)) // for the first server, which often has them all
	var region *region
	var q *queue
	for _, i := range pending {
		if key := r.key(i); region == nil || !before(key, region.Stop) {
			var err error
			region, err = routes.find(key)
			if err != nil {
				r.fail(err, routedRow{i: i})
				continue
			}
			q = queues[region.addr]
			if q == nil {
				q = &queue{addr: region.addr, rows: buffer}
				buffer = nil
				queues[region.addr] = q
			}
		}
		q.rows = append(q.rows, routedRow{i, region})
	}
	return queues
}

func (r *round) fail(err error, rows ...routedRow) {
	for _, row := range rows {
		r.failed = append(r.failed, row.i)
	}
	if r.cause == nil || retry.IsPermanent(err) {
		r.cause = err
	}
}

// start runs work in the background, and then done on the round's goroutine.
func (r *round) start(work func() error, done func(error)) {
	r.waiting++
	go func() {
		err := work()
		r.events <- func() { done(err) }
	}()
}

func (r *round) connect(ctx context.Context, routes *routes, q *queue) {
	r.start(func() (err error) {
		q.conn, err = r.pool.regionServer(ctx, routes, q.addr)
		if err != nil || r.prepare == nil {
			return err
		}
		return r.prepare(ctx, q.conn, q.rows[0].region)
	}, func(err error) {
		if err != nil {
			r.fail(err, q.rows...)
			return
		}
		r.dispatch(ctx, q)
	})
}

// dispatch sends a server requests until it has its fill.
func (r *round) dispatch(ctx context.Context, q *queue) {
	for q.inFlight < callsPerServer && len(q.rows) > 0 && !r.over() {
		m := multis.Get().(*multi)
		allowed := q.rows[:r.pace.limit(len(q.rows))]
		n := r.encode(m, q.conn, allowed)
		rows := q.rows[:n]
		q.rows = q.rows[n:]
		q.inFlight++
		r.start(func() error {
			return q.conn.sendMulti(ctx, m, len(rows))
		}, func(err error) {
			r.receive(ctx, q, m, rows, err)
		})
	}
}

// receive takes the end of a request for the rows.
func (r *round) receive(ctx context.Context, q *queue, m *multi, rows []routedRow, err error) {
	q.inFlight--
	// After a failed request or a push-back, the server's other rows wait for the next round.
	stop := err
	wasPushedBack := func(o outcome) bool { return o.err != nil && isPushBack(o.err) }
	if i := slices.IndexFunc(m.outcomes, wasPushedBack); i >= 0 {
		stop = m.outcomes[i].err
	}
	r.pace.note(len(rows), stop != nil && isPushBack(stop))
	if stop != nil {
		r.fail(stop, q.rows...)
		q.rows = nil
	}
	if err != nil {
		r.fail(err, rows...)
		return
	}
	r.dispatch(ctx, q) // The server works on while we read.
	r.settle(q, rows, m.outcomes)
	m.release()
}

func (r *round) settle(q *queue, rows []routedRow, outcomes []outcome) {
	for item, o := range outcomes {
		switch {
		case r.over():
			return
		case o.err != nil:
			r.fail(fmt.Errorf("%s: %w", q.addr, o.err), rows[item])
		case r.accept != nil:
			r.acceptErr = r.accept(rows[item].i, o)
		}
	}
}
