package opentsdb

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/adapter/opentsdb/tsdhttp"
	"github.com/promtsd/promtsd/adapter/opentsdb/tsdtext"
	"github.com/promtsd/promtsd/query"
	"github.com/promtsd/promtsd/query/tsdquery"
	"github.com/promtsd/promtsd/storage/annotation"
	"github.com/promtsd/promtsd/storage/format"
)

// noteRequest names an annotation, and holds the fields to set.
type noteRequest struct {
	TSUID       string                   `json:"tsuid"`
	StartTime   tsdquery.Integer         `json:"startTime"`
	EndTime     tsdquery.Integer         `json:"endTime"`
	Description tsdquery.Text            `json:"description"`
	Notes       tsdquery.Text            `json:"notes"`
	Custom      map[string]tsdquery.Text `json:"custom"`
}

func (n *noteRequest) setsNothing() bool {
	return n.EndTime == 0 && n.Description == "" && n.Notes == "" && n.Custom == nil
}

func (n *noteRequest) start() int64 {
	return annotation.Annotation{StartTime: int64(n.StartTime)}.Start()
}

// readNote takes a request's body if it has one, and else its parameters.
func (a *API) readNote(w http.ResponseWriter, r *http.Request) (n noteRequest, err error) {
	if r.ContentLength != 0 {
		err = tsdhttp.ReadJSON(w, r, &n)
		return n, err
	}
	param := func(name string) string { return tsdquery.Last(r.Form, name) }
	n = noteRequest{
		TSUID: param("tsuid"), Description: tsdquery.Text(param("description")), Notes: tsdquery.Text(param("notes")),
	}
	n.StartTime, err = a.parseNoteTime(param("start_time"))
	if err != nil {
		return n, err
	}
	n.EndTime, err = a.parseNoteTime(param("end_time"))
	return n, err
}

// parseNoteTime returns seconds, unless the time needs milliseconds and they cannot be taken for seconds.
func (a *API) parseNoteTime(text string) (tsdquery.Integer, error) {
	if text == "" {
		return 0, nil
	}
	millis, err := tsdquery.ParseTime(text, a.options.Site.Now().Truncate(time.Second))
	if err != nil {
		return 0, err
	}
	if millis%1000 != 0 && millis > tsdtext.MaxSeconds {
		return tsdquery.Integer(millis), nil
	}
	return tsdquery.Integer(millis / 1000), nil
}

// noteSeries checks a request, and returns its series: none for a global annotation.
func (a *API) noteSeries(n noteRequest) (format.TSUID, error) {
	if n.StartTime < 1 {
		return "", tsdhttp.BadRequest("Missing start time")
	}
	if n.TSUID == "" {
		return "", nil
	}
	ids, err := tsdquery.ParseTSUIDs(a.options.DB.Layout(), []string{n.TSUID})
	if err != nil {
		return "", err
	}
	return ids[0], nil
}

func (a *API) annotation(w http.ResponseWriter, r *http.Request) error {
	n, err := a.readNote(w, r)
	if err != nil {
		return err
	}
	id, err := a.noteSeries(n)
	if err != nil {
		return err
	}
	switch {
	case r.Method == http.MethodGet:
		notes, err := a.options.DB.Annotations().List(r.Context(), id, n.start(), n.start())
		if err != nil {
			return err
		}
		if len(notes) == 0 {
			return &tsdhttp.Error{Code: http.StatusNotFound, Message: "Unable to locate annotation in storage"}
		}
		return tsdhttp.WriteJSON(w, http.StatusOK, notes[0])
	case r.Method == http.MethodDelete:
		if _, err := a.options.DB.Annotations().Delete(r.Context(), id, n.start(), n.start()); err != nil {
			return err
		}
		w.WriteHeader(http.StatusNoContent)
	case n.setsNothing():
		w.WriteHeader(http.StatusNotModified)
	default:
		stored, err := a.storeNote(r, id, n)
		if err != nil {
			return err
		}
		return tsdhttp.WriteJSON(w, http.StatusOK, stored)
	}
	return nil
}

// storeNote replaces every field for a PUT, and else only those that are set.
func (a *API) storeNote(r *http.Request, id format.TSUID, n noteRequest) (annotation.Annotation, error) {
	return a.options.DB.Annotations().Edit(r.Context(), id, int64(n.StartTime), func(note *annotation.Annotation) {
		if r.Method == http.MethodPut {
			*note = annotation.Annotation{TSUID: note.TSUID, StartTime: note.StartTime}
		}
		note.EndTime = cmp.Or(int64(n.EndTime), note.EndTime)
		note.Description = cmp.Or(string(n.Description), note.Description)
		note.Notes = cmp.Or(string(n.Notes), note.Notes)
		if n.Custom != nil {
			note.Custom = map[string]string{}
		}
		for key, value := range n.Custom {
			note.Custom[key] = string(value)
		}
	})
}

func (a *API) globalAnnotations(w http.ResponseWriter, r *http.Request) error {
	n, err := a.readNote(w, r)
	if err != nil {
		return err
	}
	if n.StartTime < 1 {
		return tsdhttp.BadRequest("Missing start time")
	}
	end := annotation.Annotation{StartTime: cmp.Or(int64(n.EndTime), time.Now().UnixMilli())}.Start()
	return a.options.Budgets.Run(r.Context(), func(ctx context.Context, budget *query.Budget) error {
		notes, err := a.options.DB.Annotations().List(ctx, "", n.start(), end)
		if err != nil {
			return err
		}
		return tsdhttp.WriteJSON(httpio.QueryWriter(ctx, w, budget), http.StatusOK, notes)
	})
}

func (a *API) bulkAnnotations(w http.ResponseWriter, r *http.Request) (err error) {
	if r.Method == http.MethodDelete {
		return a.deleteAnnotations(w, r)
	}
	var requests []noteRequest
	if err := tsdhttp.ReadJSON(w, r, &requests); err != nil {
		return err
	}
	ids := make([]format.TSUID, len(requests))
	for i, n := range requests {
		ids[i], err = a.noteSeries(n)
		if err != nil {
			return err
		}
	}
	reply := []annotation.Annotation{}
	for i, n := range requests {
		if n.setsNothing() {
			continue
		}
		stored, err := a.storeNote(r, ids[i], n)
		if err != nil {
			return err
		}
		reply = append(reply, stored)
	}
	return tsdhttp.WriteJSON(w, http.StatusOK, reply)
}

type bulkDelete struct {
	TSUIDs    []string      `json:"tsuids"`
	Global    tsdquery.Flag `json:"global"`
	StartTime tsdquery.Text `json:"startTime"`
	EndTime   tsdquery.Text `json:"endTime"`
}

func (a *API) deleteAnnotations(w http.ResponseWriter, r *http.Request) error {
	if err := a.requireAdmin("Deleting a range of annotations"); err != nil {
		return err
	}
	request := bulkDelete{
		TSUIDs:    strings.FieldsFunc(tsdquery.Last(r.Form, "tsuids"), func(r rune) bool { return r == ',' }),
		Global:    tsdquery.Switch(r.Form, "global"),
		StartTime: tsdquery.Text(tsdquery.Last(r.Form, "start_time")),
		EndTime:   tsdquery.Text(tsdquery.Last(r.Form, "end_time")),
	}
	if r.ContentLength != 0 {
		if err := tsdhttp.ReadJSON(w, r, &request); err != nil {
			return err
		}
	}
	if request.StartTime == "" {
		return tsdhttp.BadRequest("Missing the start time value")
	}
	start, end, err := tsdquery.ParseRange(string(request.StartTime), string(request.EndTime), a.options.Site.Now())
	if err != nil {
		return err
	}
	ids, err := tsdquery.ParseTSUIDs(a.options.DB.Layout(), request.TSUIDs)
	if err != nil {
		return err
	}
	if request.Global {
		ids = append(ids, "")
	} else if len(ids) == 0 {
		return tsdhttp.BadRequest("Missing the TSUIDs or global annotations flag")
	}
	total := 0
	for _, id := range ids {
		deleted, err := a.options.DB.Annotations().Delete(r.Context(), id, start, end)
		if err != nil {
			return err
		}
		total += deleted
	}
	return tsdhttp.WriteJSON(w, http.StatusOK, struct {
		bulkDelete
		StartTime    int64 `json:"startTime"`
		EndTime      int64 `json:"endTime"`
		TotalDeleted int   `json:"totalDeleted"`
	}{request, start, end, total})
}
