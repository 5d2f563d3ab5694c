package hbase

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"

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
	encode func(m *multi, to *conn, rows []placedRow) int
	// accept, if set, takes a row's success. Its error ends the batch.
	accept func(i int, o outcome) error
}

// placedRow is the ith row of a batch and its region.
type placedRow struct {
	i      int
	region *region
}

// run sends a batch to all its servers at once, and then again the rows that
// failed, regrouped, until none is left.
func (t *Table) run(ctx context.Context, b batch) error {
	pending := make([]int, b.size)
	for i := range pending {
		pending[i] = i
		if key := b.key(i); len(key) == 0 || len(key) > table.MaxKeyBytes {
			return fmt.Errorf("HBase table %s: a row key has %d bytes, and must have 1 to %d", t.name, len(key), table.MaxKeyBytes)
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
	var refused error
	err := t.retry(ctx, func(routes *routes) error {
		slices.SortFunc(pending, byKey)
		r := round{batch: b, store: t.store, pace: &t.pace, events: make(chan func())}
		r.run(ctx, routes, pending)
		progressed := len(r.failed) < len(pending)
		pending, refused = r.failed, r.refused
		switch {
		case refused != nil:
			return nil
		case progressed && isPushBack(r.cause):
			return slowed{r.cause}
		}
		return r.cause
	})
	return cmp.Or(refused, err)
}

// round is one attempt at every pending row of a batch.
type round struct {
	batch
	store *Store
	pace  *pace
	// Each goroutine that the round starts sends back one function to run.
	events  chan func()
	waiting int

	failed  []int
	cause   error // why they failed
	refused error // from accept
}

// queue is the rows that one server has yet to be sent.
type queue struct {
	addr     string
	conn     *conn
	rows     []placedRow
	inFlight int
}

func (r *round) run(ctx context.Context, routes *routes, pending []int) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for _, q := range r.place(routes, pending) {
		r.connect(ctx, routes, q)
	}
	for ; r.waiting > 0; r.waiting-- {
		if r.over() {
			cancel()
		}
		(<-r.events)()
	}
}

func (r *round) over() bool { return r.refused != nil || r.cause != nil && isPermanent(r.cause) }

func (r *round) place(routes *routes, pending []int) map[string]*queue {
	queues := map[string]*queue{}
	room := make([]placedRow, 0, len(pending)) // for the first server, which often has them all
	var region *region
	var q *queue
	for _, i := range pending {
		if key := r.key(i); region == nil || !before(key, region.Stop) {
			var err error
			if region, err = routes.find(key); err != nil {
				r.fail(err, placedRow{i: i})
				continue
			}
			if q = queues[region.addr]; q == nil {
				q, room = &queue{addr: region.addr, rows: room}, nil
				queues[region.addr] = q
			}
		}
		q.rows = append(q.rows, placedRow{i, region})
	}
	return queues
}

func (r *round) fail(err error, rows ...placedRow) {
	for _, row := range rows {
		r.failed = append(r.failed, row.i)
	}
	if r.cause == nil || isPermanent(err) {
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
		if q.conn, err = r.store.connectBy(ctx, routes, q.addr); err != nil || r.prepare == nil {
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
		rows := q.rows[:r.encode(m, q.conn, q.rows[:r.pace.limit(len(q.rows))])]
		q.rows = q.rows[len(rows):]
		q.inFlight++
		r.start(func() error {
			return q.conn.sendMulti(ctx, m, len(rows))
		}, func(err error) {
			q.inFlight--
			pushBack := err
			if i := slices.IndexFunc(m.outcomes, func(o outcome) bool { return o.err != nil && isPushBack(o.err) }); i >= 0 {
				pushBack = m.outcomes[i].err
			}
			r.pace.note(len(rows), pushBack != nil && isPushBack(pushBack))
			if pushBack != nil { // The rest waits for the next round.
				r.fail(pushBack, q.rows...)
				q.rows = nil
			}
			if err != nil {
				r.fail(err, rows...)
				return
			}
			r.dispatch(ctx, q) // The server works on while we read.
			r.settle(q, rows, m.outcomes)
			m.release()
		})
	}
}

func (r *round) settle(q *queue, rows []placedRow, outcomes []outcome) {
	for item, o := range outcomes {
		switch {
		case r.over():
			return
		case o.err != nil:
			r.fail(fmt.Errorf("%s: %w", q.addr, o.err), rows[item])
		case r.accept != nil:
			r.refused = r.accept(rows[item].i, o)
		}
	}
}
