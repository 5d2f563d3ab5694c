package guard

import (
	"context"
	"hash/maphash"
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
	lines       map[uint64]int64 // own, in detail, by the hash of a line
	// underway is the names that requests are assigning, so that each is charged once.
	underway       map[naming.Name]order
	underwayOfKind [len(uid.Kinds)]uint64
}

// order is the charge for one name that is underway.
type order struct {
	requests int
	day      int64
	line     line
	// placed says that a request got as far as assigning, which may have spent a UID.
	placed bool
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

type line struct {
	metric, tag string
	kind        uid.Kind
}

func (l line) hash() uint64 { return maphash.Comparable(budgetSeed, l) }

// newName is a name with no UID. It is paid for if another series brought it first.
type newName struct {
	naming.Name
	tag  string
	paid bool
}

// purchase is what one request is about to spend.
type purchase struct {
	names  map[naming.Name]bool
	totals map[line]spending.Total
}

func newPurchase() *purchase {
	return &purchase{names: map[naming.Name]bool{}, totals: map[line]spending.Total{}}
}

func newBudget() budget { return budget{adapter: rand.Uint64(), underway: map[naming.Name]order{}} }

func today() int64 { return time.Now().UnixMilli() / format.Day * format.Day }

// serves also holds for the day before, so that a clock that steps back over
// midnight does not begin the count again.
func (b *budget) serves(day int64) bool { return day == b.day || day == b.day-format.Day }

func (b *budget) current() bool { return b.serves(today()) }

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
		b.day, b.own, b.lines = day, tally{}, map[uint64]int64{}
	}
	if b.day == day {
		b.others = others
	}
	return nil
}

// unassigned lists a series' names that still have no UID, and are not yet part
// of the purchase. It needs g.mu.
func (g *Guard) unassigned(resolution *naming.Resolution, series int, p *purchase) (names []newName) {
	for name, tag := range resolution.Unassigned(series) {
		if !p.names[name] && !slices.ContainsFunc(names, func(n newName) bool { return n.Name == name }) {
			names = g.appendIfNew(names, name, tag)
		}
	}
	return names
}

func (g *Guard) appendIfNew(names []newName, name naming.Name, tag string) []newName {
	if g.db.UIDs().Cached(name.Kind, name.Text) != 0 {
		return names
	}
	return append(names, newName{name, tag, g.budget.underway[name].requests > 0})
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
			return refuseName(MaxNewUIDsPerMetricPerDay, metric, name, "the metric has reached its limit of "+digits(perMetric)+" new names today (UTC)")
		}
		if exceeds(b.own.total+b.others.total+cost, perDay) {
			return refuseName(MaxNewUIDsPerDay, metric, name, "the server has reached its limit of "+digits(perDay)+" new names today (UTC)")
		}
	}
	return nil
}

// checkRoom refuses a series before any of its names takes a UID, if one of them cannot.
func (g *Guard) checkRoom(metric string, names []newName) *Refusal {
	needed := g.budget.underwayOfKind
	for _, name := range names {
		if name.paid {
			continue
		}
		needed[name.Kind]++
		if usage := g.db.UIDs().LastUsage(name.Kind); !usage.Random && needed[name.Kind] > usage.Capacity-usage.Used {
			return g.spaceFull(name.Name, metric)
		}
	}
	return nil
}

func (g *Guard) spaceFull(name naming.Name, metric string) *Refusal {
	width := digits(g.db.UIDs().Width(name.Kind))
	return refuseName(UIDSpaceFull, metric, newName{Name: name}, "every "+name.Kind.String()+" UID of width "+width+" ("+name.Kind.WidthSetting()+") is taken")
}

func (b *budget) charge(metric string, names []newName, p *purchase) {
	for _, name := range names {
		p.names[name.Name] = true
		if o, paid := b.underway[name.Name]; paid {
			o.requests++
			b.underway[name.Name] = o
			continue
		}
		b.underwayOfKind[name.Kind]++
		// Storing into a map replaces its key, and these must not pin a series' labels.
		l := line{strings.Clone(metric), strings.Clone(name.tag), name.Kind}
		b.underway[name.Name] = order{requests: 1, day: b.day, line: l}
		b.own.add(l.metric, 1)
		b.lines[l.hash()]++
		p.totals[l] = spending.Total{Day: b.day, Adapter: b.adapter, Metric: l.metric, Tag: l.tag, Kind: l.kind, Count: b.lines[l.hash()]}
	}
}

// settle ends a purchase. A name that no request went on to assign is refunded,
// or a sender's retries would use up the day's budget while writes fail.
func (b *budget) settle(p *purchase, placed bool) {
	for name := range p.names {
		o := b.underway[name]
		if o.requests, o.placed = o.requests-1, o.placed || placed; o.requests > 0 {
			b.underway[name] = o
			continue
		}
		delete(b.underway, name)
		if b.underwayOfKind[name.Kind]--; !o.placed && o.day == b.day {
			b.own.add(o.line.metric, -1)
			b.lines[o.line.hash()]--
		}
	}
}

// spend records a purchase and then lets assign make it, so that a crash cannot
// leave UIDs uncounted.
func (g *Guard) spend(ctx context.Context, p *purchase, assign func() error) error {
	if len(p.names) == 0 {
		return assign()
	}
	placed := false
	defer func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.budget.settle(p, placed)
	}()
	totals := make([]spending.Total, 0, len(p.totals))
	for _, total := range p.totals {
		totals = append(totals, total)
	}
	if len(totals) > 0 {
		if err := g.db.Spending().Put(ctx, totals); err != nil {
			return err
		}
	}
	placed = true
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
	places := map[spending.Total]int{}
	for _, s := range totals {
		key := spending.Total{Day: s.Day, Metric: s.Metric, Tag: s.Tag, Kind: s.Kind}
		if _, known := places[key]; !known {
			places[key], sums = len(sums), append(sums, key)
		}
		sums[places[key]].Count += s.Count
	}
	return sums, err
}
