package ingest

import (
	"context"
	"errors"
	"fmt"

	"github.com/prometheus/prometheus/model/labels"

	"github.com/promtsd/promtsd/adapter/guard"
	"github.com/promtsd/promtsd/storage/annotation"
	"github.com/promtsd/promtsd/storage/format"
)

// Annotate stores an annotation in place of any at its instant. Its TSUID is
// ignored: the labels name its series, which is relabelled and guarded like a
// sample's. With no labels it is global.
func (in *Ingester) Annotate(
	ctx context.Context, sender string, series labels.Labels, note annotation.Annotation,
) (*guard.Refusal, error) {
	refusal, err := in.annotate(ctx, sender, series, note)
	if refusal != nil {
		in.guard.Report(sender, []*guard.Refusal{refusal}, false)
	}
	return refusal, err
}

func (in *Ingester) annotate(
	ctx context.Context, sender string, series labels.Labels, note annotation.Annotation,
) (*guard.Refusal, error) {
	refuse := func(reason guard.Reason, fault string) *guard.Refusal {
		message := fmt.Sprintf("%s: the annotation at %d on %.500s is refused: %s", reason, note.StartTime, series, fault)
		return &guard.Refusal{Reason: reason, Message: message}
	}
	switch {
	case note.StartTime < 1 || note.Start() > format.MaxTime:
		return refuse(guard.TimeOutOfRange, "no row key can hold its time"), nil
	case note.Start() < in.db.Oldest():
		return refuse(guard.Retention, "it is older than --retention keeps"), nil
	}

	var id format.TSUID
	if !series.IsEmpty() {
		var admission guard.Admission
		admission.Candidates = []guard.Candidate{{Labels: admission.Labels.Of(series), Base: format.Base(note.Start())}}
		claim := in.guard.NewClaim()
		defer claim.Release()
		err := in.guard.Admit(ctx, &admission, claim)
		if err != nil {
			return nil, err
		}
		verdict := &admission.Candidates[0]
		if verdict.Series.IsZero() {
			return verdict.Refusal, nil // With no refusal, relabelling dropped the series.
		}
		if verdict.DryRunRefusal != nil {
			in.guard.Report(sender, []*guard.Refusal{verdict.DryRunRefusal}, true)
		}
		id, err = in.db.Resolver().SeriesID(ctx, &admission.Labels, verdict.Labels)
		if err != nil {
			return nil, err
		}
	}

	note.TSUID = id.String()
	_, err := in.db.Annotations().Edit(ctx, id, note.StartTime, func(stored *annotation.Annotation) { *stored = note })
	if errors.Is(err, annotation.ErrInvalid) {
		return refuse(guard.InvalidSample, err.Error()), nil
	}
	return nil, err
}
