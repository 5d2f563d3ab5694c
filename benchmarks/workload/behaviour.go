package workload

import "cmp"

// behaviour is how a series' value moves. The value is a whole level, times
// unit, over divisor, as an exporter converts the kernel's pages and ticks.
type behaviour struct {
	// size bounds the first level, and step a typical move.
	size, step int64
	// rest is the share of scrapes that see no move.
	rest          float64
	motion        motion
	unit, divisor float64
	// floor is added to the first level.
	floor int64
}

type motion int

const (
	still motion = iota
	rising
	wandering
	scattered
)

func zero() behaviour     { return behaviour{} }
func one() behaviour      { return behaviour{floor: 1} }
func setting() behaviour  { return behaviour{size: 65536} }
func capacity() behaviour { return behaviour{size: 1 << 24, unit: 4096} }
func instant() behaviour  { return behaviour{floor: 1.7e9, size: 1e7} }
func ticks() behaviour    { return behaviour{motion: rising, size: 1e8, step: 700, divisor: 100} }
func rareTicks() behaviour {
	return behaviour{motion: rising, size: 1e5, step: 6, rest: 0.5, divisor: 100}
}
func millis() behaviour     { return behaviour{motion: rising, size: 1e8, step: 500, divisor: 1e3} }
func micros() behaviour     { return behaviour{motion: rising, size: 1e10, step: 2e5, divisor: 1e6} }
func events() behaviour     { return behaviour{motion: rising, size: 1e9, step: 5000} }
func rareEvents() behaviour { return behaviour{motion: rising, size: 1000, step: 4, rest: 0.95} }
func traffic() behaviour    { return behaviour{motion: rising, size: 1e12, step: 5e6} }
func pages() behaviour {
	return behaviour{motion: wandering, size: 1 << 21, step: 400, rest: 0.3, unit: 4096}
}
func few() behaviour  { return behaviour{motion: wandering, size: 200, step: 4, rest: 0.6} }
func load() behaviour { return behaviour{motion: wandering, size: 400, step: 30, divisor: 100} }
func elapsed() behaviour {
	return behaviour{motion: scattered, size: 1e6, step: 2e5, divisor: 1e9}
}

func (b *behaviour) first(seed uint64) int64 {
	return b.floor + int64(fraction(seed)*float64(b.size))
}

// next moves a level on by one scrape, and returns the value.
func (b *behaviour) next(level *int64, seed, random uint64) float64 {
	if b.motion != still && fraction(random) >= b.rest {
		// Each series has a pace of its own, and each scrape varies it.
		pace, chance := 1+float64(b.step)*fraction(mix(seed)), fraction(mix(random))
		switch b.motion {
		case rising:
			*level += int64(pace * (0.75 + chance/2))
		case wandering:
			*level = max(0, *level+int64(pace*(2*chance-1)))
		default:
			*level = b.first(seed) + int64(pace*chance)
		}
	}
	return float64(*level) * cmp.Or(b.unit, 1) / cmp.Or(b.divisor, 1)
}
