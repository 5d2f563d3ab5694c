package opentsdb

import (
	"context"
	"net/http"
	"strings"

	"github.com/promtsd/promtsd/adapter/opentsdb/tsdhttp"
	"github.com/promtsd/promtsd/adapter/opentsdb/tsdtext"
	"github.com/promtsd/promtsd/internal/sets"
	"github.com/promtsd/promtsd/query/tsdquery"
	"github.com/promtsd/promtsd/storage/uid"
)

// assign serves /api/uid/assign, where a name that exists counts as an error.
func (a *API) assign(w http.ResponseWriter, r *http.Request) error {
	kinds := map[string]uid.Kind{"metric": uid.Metric, "metrics": uid.Metric, "tagk": uid.TagKey, "tagv": uid.TagValue}
	asked := map[string][]string{}
	if r.Method == http.MethodPost {
		if err := tsdhttp.ReadJSON(w, r, &asked); err != nil {
			return err
		}
	}
	for field := range kinds {
		if list := tsdquery.Last(r.Form, field); list != "" && r.Method == http.MethodGet {
			asked[field] = strings.Split(list, ",")
		}
	}
	if len(asked) == 0 {
		return tsdhttp.BadRequest("Missing values to assign UIDs")
	}
	for field := range asked {
		if _, known := kinds[field]; !known {
			return tsdhttp.BadRequest("Invalid type requested: %s: want metric, tagk or tagv", field)
		}
	}
	reply := map[string]map[string]string{}
	status := http.StatusOK
	for field, names := range asked {
		assigned, failed, err := a.assignNames(r.Context(), kinds[field], sets.Sorted(names))
		if err != nil {
			return err
		}
		reply[field] = assigned
		if len(failed) > 0 {
			reply[field+"_errors"] = failed
			status = http.StatusBadRequest
		}
	}
	return tsdhttp.WriteJSON(w, status, reply)
}

// assignNames returns the new UIDs by name, and for each other name why it got none.
func (a *API) assignNames(ctx context.Context, kind uid.Kind, names []string) (assigned, failed map[string]string, err error) {
	outcomes, err := a.options.Guard.Assign(ctx, kind, names)
	if err != nil {
		return nil, nil, err
	}
	assigned, failed = map[string]string{}, map[string]string{}
	for i, outcome := range outcomes {
		id := tsdtext.FormatUID(outcome.ID, a.options.DB.UIDs().Width(kind))
		switch {
		case outcome.Refusal != nil:
			failed[names[i]] = outcome.Refusal.Message
		case outcome.Existed:
			failed[names[i]] = "Name already exists with UID: " + id
		default:
			assigned[names[i]] = id
		}
	}
	return assigned, failed, nil
}
