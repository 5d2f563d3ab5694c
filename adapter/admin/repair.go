package admin

import (
	"context"
	"errors"
	"net/http"

	"github.com/promtsd/promtsd/adapter/httpio"
	"github.com/promtsd/promtsd/storage/health"
	"github.com/promtsd/promtsd/storage/repair"
)

// RepairPath lists what is set aside. With a POST, the paths below it act on that.
const RepairPath = "/api/admin/repair"

func (a *API) setAside(r *http.Request) ([]repair.Item, error) {
	ctx, cancel := withReadTimeout(r)
	defer cancel()
	return a.options.DB.Repairer().List(ctx)
}

// repairHandler returns the route that acts on the item whose ID the request gives.
func repairHandler(act func(ctx context.Context, id string) error) http.HandlerFunc {
	return serveJSON(func(r *http.Request) (struct{}, error) {
		err := act(r.Context(), r.FormValue("id"))
		switch {
		case errors.Is(err, repair.ErrNotSetAside):
			err = httpio.Errorf(http.StatusBadRequest, "%v", err)
		case errors.Is(err, health.ErrReadOnly):
			err = httpio.Errorf(http.StatusForbidden, "%v", err)
		}
		return struct{}{}, err
	})
}

func (a *API) trustClock(ctx context.Context, _ string) error {
	return a.options.DB.Repairer().TrustClock(ctx)
}
