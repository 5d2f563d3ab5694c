package admin

import (
	"cmp"
	"net/http"
	"path/filepath"
	"slices"
	"time"

	"github.com/promtsd/promtsd/adapter/httpio"
)

// Status is the state of this adapter. Reading it needs no storage.
type Status struct {
	Version         string  `json:"version"`
	Storage         string  `json:"storage"`
	StorageError    string  `json:"storage_error,omitempty"`
	NotReady        string  `json:"not_ready,omitempty"`
	ClockError      string  `json:"clock_error,omitempty"`
	SetAside        int     `json:"set_aside"`
	FullPartitions  int     `json:"full_partitions"`
	Shared          bool    `json:"shared"`
	ReadOnly        bool    `json:"read_only"`
	Adapters        int     `json:"adapters"`
	FlushLagSeconds float64 `json:"flush_lag_seconds"`
	UnflushedBytes  int64   `json:"unflushed_bytes"`
	// The rates are in samples a second, over the last minute.
	WrittenRate float64 `json:"written_per_second"`
	RefusedRate float64 `json:"refused_per_second"`
	// Limits is the limits in force, as a limits file.
	Limits      string `json:"limits"`
	LimitsFile  string `json:"limits_file,omitempty"`
	DryRun      bool   `json:"dry_run"`
	ReloadError string `json:"reload_error,omitempty"`
}

func (a *API) status(*http.Request) (Status, error) {
	o := &a.options
	db := o.DB.Status()
	limits := o.Guard.Limits()
	text, err := toYAML(limits)
	text += limits.MaxFuture.Comment()
	status := Status{
		Version: o.Version, Storage: o.Storage, StorageError: errorText(db.Err), Shared: db.Shared, ReadOnly: db.ReadOnly,
		NotReady: errorText(db.NotReady), ClockError: errorText(db.ClockDoubt),
		SetAside: db.SetAside, FullPartitions: db.FullPartitions,
		Adapters: db.Adapters, FlushLagSeconds: db.FlushLag.Seconds(), UnflushedBytes: db.HeadBytes,
		Limits: text, LimitsFile: o.LimitsFile, DryRun: limits.DryRun, ReloadError: errorText(o.ReloadError()),
	}
	if readings := a.history.all(); len(readings) > 1 {
		status.WrittenRate, status.RefusedRate = rates(readings, len(readings)-1, time.Minute)
	}
	return status, err
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// Refusal sums up what one sender had refused, of one metric, for one reason.
type Refusal struct {
	Reason  string    `json:"reason"`
	Metric  string    `json:"metric"`
	Sender  string    `json:"sender"`
	Example string    `json:"example"`
	Samples int64     `json:"samples"`
	Last    time.Time `json:"last"`
	// DryRun marks samples that were stored all the same.
	DryRun bool `json:"dry_run"`
}

// refusals lists the latest first and, within a minute, the largest.
func (a *API) refusals(r *http.Request) ([]Refusal, error) {
	limit, err := limitParameter(r)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	list := []Refusal{}
	for _, s := range a.options.Guard.Refusals() {
		list = append(list, Refusal{string(s.Reason), s.Metric, s.Sender, s.Example, s.Samples, s.Last, s.DryRun})
	}
	slices.SortFunc(list, func(a, b Refusal) int {
		return cmp.Or(cmp.Compare(now.Sub(a.Last)/time.Minute, now.Sub(b.Last)/time.Minute), cmp.Compare(b.Samples, a.Samples))
	})
	return list[:min(limit, len(list))], nil
}

// snapshotTaken has Prometheus's field, name, and the folder in full.
type snapshotTaken struct {
	Name string `json:"name"`
	Path string `json:"path"`
}

func (a *API) snapshot(*http.Request) (snapshotTaken, error) {
	if a.options.Snapshot == nil {
		return snapshotTaken{}, httpio.Errorf(http.StatusBadRequest,
			"only the embedded store has this: on HBase, use its own snapshots, as docs/operations.md describes")
	}
	dir, err := a.options.Snapshot()
	return snapshotTaken{filepath.Base(dir), dir}, err
}
