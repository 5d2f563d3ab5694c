package guard

import (
	"context"
	"hash/maphash"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/naming"
	"github.com/promtsd/promtsd/storage/spending"
	"github.com/promtsd/promtsd/storage/uid"
)

// budget counts today's new UIDs, which are never given back.
type budget struct {
	adapter uint64
	// day is the one counted, by the clock in UTC.
	day         int64
	own, others tally
	// ownByKey is own in detail, by the hash of a spendingKey.
	ownByKey map[uint64]int64
	// pending is the names that requests are assigning, so that each is charged once.
	pending       map[naming.Name]pendingName
	pendingOfKind [len(uid.Kinds)]uint64
}

// pendingName is the charge for one name that requests are assigning.
type pendingName struct {
	requests int
	day      int64
	key      spendingKey
	// attempted says that a request got as far as assigning, which may have spent a UID.
	attempted bool
}

// budgetSeed serves to keep counts by hashes, since a day may bring a million long names.
var budgetSeed = maphash.MakeSeed()

type tally struct {
	total    int
	byMetric map[uint64]int
}

func (t *tally) add(metric string, count int) {
	if t.byMetric == nil {
		t.byMetric = map[uint64]int{}
	}
	t.total += count
	t.byMetric[maphash.String(budgetSeed, metric)] += count
}

func (t *tally) of(metric string) int { return t.byMetric[maphash.String(budgetSeed, metric)] }

// spendingKey is what a stored total of new UIDs is kept by.
type spendingKey struct {
	metric, tag string
	kind        uid.Kind
}

func (k spendingKey) hash() uint64 { return maphash.Comparable(budgetSeed, k) }

// newName is a name with no UID. It is paid for if another series brought it first.
type newName struct {
	naming.Name
	tag  string
	paid bool
}

// reservation is the new UIDs that one request has been charged for, and is about to assign.
type reservation struct {
	names  map[naming.Name]bool
	totals map[spendingKey]spending.Total
}

func newReservation() *reservation {
	return &reservation{names: map[naming.Name]bool{}, totals: map[spendingKey]spending.Total{}}
}

func newBudget() budget {
	return budget{adapter: rand.Uint64(), pending: map[naming.Name]pendingName{}}
}

func today() int64 { return time.Now().UnixMilli() / format.Day * format.Day }

// serves also holds for the day before, so that a clock that steps back over
// midnight does not begin the count again.
func (b *budget) serves(day int64) bool { return day == b.day || day == b.day-format.Day }

func (b *budget) isCurrent() bool { return b.serves(today()) }

// readSpending refreshes what other adapters, and earlier runs of this one, have spent.
func (g *Guard) readSpending(ctx context.Context) error {
	day := today()
	totals, err := g.db.Spending().OfDays(ctx, []int64{day})
	if err != nil {
		return err
	}
	b := &g.budget
	var others tally
	for _, s := range totals {
		if s.Adapter != b.adapter {
			others.add(s.Metric, int(s.Count))
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if !b.serves(day) {
		b.day = day
		b.own = tally{}
		b.ownByKey = map[uint64]int64{}
	}
	if b.day == day {
		b.others = others
	}
	return nil
}

// unassigned lists a series' names that still have no UID, and are not yet part
// of the reservation. It needs g.mu.
func (g *Guard) unassigned(resolution *naming.Resolution, series int, reserved *reservation) (names []newName) {
	for name, tag := range resolution.Unassigned(series) {
		if !reserved.names[name] && !slices.ContainsFunc(names, func(n newName) bool { return n.Name == name }) {
			names = g.appendIfNew(names, name, tag)
		}
	}
	return names
}

func (g *Guard) appendIfNew(names []newName, name naming.Name, tag string) []newName {
	if g.uids.Cached(name.Kind, name.Text) != 0 {
		return names
	}
	return append(names, newName{Name: name, tag: tag, paid: g.budget.pending[name].requests > 0})
}

func (n newName) String() string {
	if n.Kind == uid.TagValue && n.tag != "" {
		return "the new value " + quote(n.Text) + " of " + quote(n.tag)
	}
	return "the new " + [...]string{"metric ", "label ", "value "}[n.Kind] + quote(n.Text)
}

func checkCreation(limits *Limits, metric string, names []newName) *Refusal {
	allowed := [...]bool{limits.CreateMetrics, limits.CreateTagKeys, limits.CreateTagValues}
	for _, name := range names {
		if !allowed[name.Kind] {
			reason := [...]Reason{CreateMetrics, CreateTagKeys, CreateTagValues}[name.Kind]
			return refuseName(reason, metric, name, "the setting is false, so it needs promtsd uid assign first")
		}
	}
	return nil
}

func (b *budget) check(perDay, perMetric int, metric string, names []newName) *Refusal {
	cost := 0
	for _, name := range names {
		if name.paid {
			continue
		}
		cost++
		if exceeds(b.own.of(metric)+b.others.of(metric)+cost, perMetric) {
			fault := "the metric has reached its limit of " + digits(perMetric) + " new names today (UTC)"
			return refuseName(MaxNewUIDsPerMetricPerDay, metric, name, fault)
		}
		if exceeds(b.own.total+b.others.total+cost, perDay) {
			fault := "the server has reached its limit of " + digits(perDay) + " new names today (UTC)"
			return refuseName(MaxNewUIDsPerDay, metric, name, fault)
		}
	}
	return nil
}

// checkUIDSpace refuses a series before any of its names takes a UID, if one of them cannot.
func (g *Guard) checkUIDSpace(metric string, names []newName) *Refusal {
	needed := g.budget.pendingOfKind
	for _, name := range names {
		if name.paid {
			continue
		}
		needed[name.Kind]++
		usage := g.uids.LastUsage(name.Kind)
		if !usage.Random && needed[name.Kind] > usage.Capacity-usage.Used {
			return g.spaceFull(name.Name, metric)
		}
	}
	return nil
}

func (g *Guard) spaceFull(name naming.Name, metric string) *Refusal {
	width := digits(g.uids.Width(name.Kind))
	fault := "every " + name.Kind.String() + " UID of width " + width + " (" + name.Kind.WidthSetting() + ") is taken"
	return refuseName(UIDSpaceFull, metric, newName{Name: name}, fault)
}

// reserve adds names to a reservation, and charges those that no other request is assigning.
func (b *budget) reserve(metric string, names []newName, reserved *reservation) {
	for _, name := range names {
		reserved.names[name.Name] = true
		if pending, paid := b.pending[name.Name]; paid {
			pending.requests++
			b.pending[name.Name] = pending
			continue
		}
		b.pendingOfKind[name.Kind]++
		// Storing into a map repositions its key, and these must not pin a series' labels.
		key := spendingKey{metric: strings.Clone(metric), tag: strings.Clone(name.tag), kind: name.Kind}
		b.pending[name.Name] = pendingName{requests: 1, day: b.day, key: key}
		b.own.add(key.metric, 1)
		b.ownByKey[key.hash()]++
		reserved.totals[key] = spending.Total{
			Day: b.day, Adapter: b.adapter, Metric: key.metric, Tag: key.tag, Kind: key.kind, Count: b.ownByKey[key.hash()],
		}
	}
}

// release ends a reservation. A name that no request went on to assign is refunded,
// or a sender's retries would use up the day's budget while writes fail.
func (b *budget) release(reserved *reservation, attempted bool) {
	for name := range reserved.names {
		pending := b.pending[name]
		pending.requests--
		pending.attempted = pending.attempted || attempted
		if pending.requests > 0 {
			b.pending[name] = pending
			continue
		}
		delete(b.pending, name)
		b.pendingOfKind[name.Kind]--
		if !pending.attempted && pending.day == b.day {
			b.own.add(pending.key.metric, -1)
			b.ownByKey[pending.key.hash()]--
		}
	}
}

// spend stores a reservation's totals and only then calls assign, so that a crash cannot
// leave UIDs uncounted.
func (g *Guard) spend(ctx context.Context, reserved *reservation, assign func() error) error {
	if len(reserved.names) == 0 {
		return assign()
	}
	attempted := false
	defer g.withLock(func() { g.budget.release(reserved, attempted) })
	if len(reserved.totals) > 0 {
		totals := slices.Collect(maps.Values(reserved.totals))
		if err := g.db.Spending().Put(ctx, totals); err != nil {
			return err
		}
	}
	attempted = true
	return assign()
}

// Spending returns the new UIDs of the last days, today included, summed over
// adapters. Explicit assignments have no metric.
func (g *Guard) Spending(ctx context.Context, days int) ([]spending.Total, error) {
	var starts []int64
	for ago := int64(days) - 1; ago >= 0; ago-- {
		starts = append(starts, today()-ago*format.Day)
	}
	totals, err := g.db.Spending().OfDays(ctx, starts)
	var sums []spending.Total
	positions := map[spending.Total]int{}
	for _, s := range totals {
		key := spending.Total{Day: s.Day, Metric: s.Metric, Tag: s.Tag, Kind: s.Kind}
		if _, known := positions[key]; !known {
			positions[key] = len(sums)
			sums = append(sums, key)
		}
		sums[positions[key]].Count += s.Count
	}
	return sums, err
}
