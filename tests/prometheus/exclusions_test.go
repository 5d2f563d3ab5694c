package prometheus

// exclusion lists checks of Prometheus's scripts, by file and line, that cannot pass.
type exclusion struct {
	reason string
	lines  map[string][]int
}

func exclusions() []exclusion {
	return []exclusion{{
		reason: "start timestamps are not stored",
		lines: map[string][]int{"start_timestamps.test": {
			8, 13, 18, 24, 29, 34, 47, 71, 79, 87, 149, 174, 194, 259, 282, 299,
			326, 418, 422, 438, 441, 444, 448, 465, 471, 477, 490, 507, 515, 520, 536,
		}},
	}, {
		reason: `the values are right, but the check expects the hint "not_reset", which Prometheus's chunks derive and no API shows`,
		lines: map[string][]int{
			"native_histograms.test": {1884, 1889, 1948, 1953, 1958, 1963},
			"range_queries.test":     {93},
		},
	}, {
		reason: `the values are right, but the check expects a warning of conflicting counter resets, which rests on the same hint`,
		lines:  map[string][]int{"native_histograms.test": {1994, 1999, 2017, 2022, 2088, 2092}},
	}}
}
