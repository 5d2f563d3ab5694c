package election

// Term is a stretch in which one replica of a cluster leads. Its times are those of
// samples, in Unix milliseconds. The zero Term is that of a cluster with no leader yet.
type Term struct {
	Leader string `json:"leader"`
	// Elected is where the leader's time began.
	Elected int64 `json:"elected"`
	// From and Newest bound the time for which the leader has sent without a pause.
	From   int64 `json:"from"`
	Newest int64 `json:"newest"`
	// Pace is about how far Newest moves at a step. With few targets that is their scrape interval.
	Pace int64 `json:"pace"`
	// Changed is when the term was last stored, by the wall clock.
	Changed int64 `json:"changed"`
}

// Bid is what a replica has sent.
type Bid struct {
	Replica string
	// Newest is its latest time. FirstAfter returns its earliest after t, which is below Newest.
	Newest     int64
	FirstAfter func(t int64) int64
	// Timeout is how far a standby must be ahead of the leader to replace it, in milliseconds.
	Timeout int64
}

// lease is how far past Newest an adapter may store the leader's samples without asking the tables.
//
// An adapter that has yet to hear of a new term still takes the old leader's samples. If those
// could be of the new leader's time, both would be stored. So the lease ends well before a
// new term can begin.
func lease(timeout int64) int64 { return timeout / 10 }

// SeamEnd is the time from which the leader's samples cannot lie right beside another replica's.
// Those are stored up to From, wherever their series has a gap.
func (t Term) SeamEnd(timeout int64) int64 { return t.From + lease(timeout) }

// Patience is how far past Newest a standby must be to replace the leader. A leader
// that sends more seldom than the timeout is not silent for that.
func (t Term) Patience(timeout int64) int64 { return max(timeout, t.Pace*3/2) }

// SettledBefore returns the time before which a standby's sample can be judged by the stored ones around it.
//
// That is From, once the leader has gone on for a while. Until then its first samples may be on their
// way. They are stored unseen, and could land right beside one of the standby's from just before From.
func (t Term) SettledBefore(timeout int64) int64 {
	if t.Newest < t.From+timeout {
		return t.From - timeout
	}
	return t.From
}

// ChangedBy reports whether a bid makes another term of this one.
func (t Term) ChangedBy(bid Bid) bool {
	switch t.Leader {
	case "":
		return true
	case bid.Replica:
		return bid.Newest > t.Newest+lease(bid.Timeout)
	}
	return bid.Newest > t.Newest+t.Patience(bid.Timeout)
}

// after returns what a bid that changes the term makes of it.
func (t Term) after(bid Bid) Term {
	if t.Leader == "" {
		first := bid.FirstAfter(-1)
		return Term{Leader: bid.Replica, Elected: first, From: first, Newest: bid.Newest}
	}
	first := bid.FirstAfter(t.Newest)
	step := first - t.Newest
	next := t
	next.Newest = bid.Newest
	// One long pause must not pass for the pace, nor one short step undo it.
	next.Pace = max(min(step, 2*max(t.Pace, bid.Timeout)), t.fadedPace(bid.Timeout))
	switch {
	case bid.Replica != t.Leader:
		next.Leader = bid.Replica
		next.Elected = max(first, t.Newest+bid.Timeout/2)
		next.From = max(t.From, next.Elected)
	case t.isPause(step, bid.Timeout):
		next.From = max(t.From, first)
	}
	return next
}

// fadedPace forgets a long step soon, since that delays a failover. It forgets a shorter one
// slowly, or the longest of a few targets' uneven steps would pass for a pause each time.
func (t Term) fadedPace(timeout int64) int64 {
	if t.Pace > timeout/2 {
		return t.Pace * 3 / 4
	}
	return t.Pace * 15 / 16
}

// isPause reports a step of the leader's that is too long for its pace, as after a restart.
func (t Term) isPause(step, timeout int64) bool {
	return step > lease(timeout)+max(t.Pace, lease(timeout))*3/2
}
