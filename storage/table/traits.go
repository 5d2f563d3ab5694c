package table

// Traits is how a store differs from HBase, so the zero value describes HBase.
// Code above the contract asks for the trait that it depends on, and never which
// back end it has.
type Traits struct {
	// SingleProcess says that no other process can open the store. Then there is no
	// other adapter, no second clock, and no write that lands after a later one.
	SingleProcess bool
	// Private says that no stock TSD can reach the store, so new tables may take the
	// most compact form and nobody need watch for TSDs.
	Private bool
	// RestoredWhole says that a backup holds all tables as of one instant.
	RestoredWhole bool
	// CheapSeeks says that getting a row costs about as much as scanning it.
	CheapSeeks bool
}

// Local returns the traits of a store that lives inside the process.
func Local() Traits {
	return Traits{SingleProcess: true, Private: true, RestoredWhole: true, CheapSeeks: true}
}
