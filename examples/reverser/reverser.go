package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugin"
)

// A Hold is money that a bank keeps aside until the shop confirms.
type Hold struct {
	Merchant string `json:"merchant"`
	Amount   int64  `json:"amount"`
}

// Reverser has the bank release each hold that is not confirmed in time.
type Reverser struct {
	settings atomic.Pointer[settings] // a reload swaps them while handlers run
	host     plugin.Host
	holds    *grid.Map[string, Hold]
}

type settings struct {
	Bank          string        `yaml:"bank"`
	ConfirmWithin time.Duration `yaml:"confirm_within"`
	PerMerchant   int           `yaml:"per_merchant"`
}

func (s *settings) Validate() error {
	if s.ConfirmWithin <= 0 {
		return config.Invalid("confirm_within", "must be above 0")
	}
	return nil
}

// Name is the plugin's key in grid.yaml.
func (*Reverser) Name() string { return "reverser" }

func read(section config.Section) (*settings, error) {
	s := &settings{Bank: "http://127.0.0.1:9000", ConfirmWithin: 30 * time.Second, PerMerchant: 100}
	return s, section.Decode(s)
}

// Configure reads the plugin's section over its defaults.
func (r *Reverser) Configure(section config.Section) error {
	s, err := read(section)
	r.settings.Store(s)
	return err
}

// Reload changes nothing itself: the node calls Apply once the whole file has passed.
func (r *Reverser) Reload(_ context.Context, section config.Section) (plugin.Change, error) {
	next, err := read(section)
	if err != nil || *next == *r.settings.Load() {
		return plugin.Change{}, err
	}
	return plugin.Change{Apply: func(ctx context.Context) error { return r.apply(ctx, next) }}, nil
}

func (r *Reverser) apply(ctx context.Context, s *settings) error {
	err := r.host.DeclareMap(ctx, "holds", config.Map{TTL: s.ConfirmWithin, Limits: []config.Limit{{By: "merchant", Max: s.PerMerchant}}})
	if err == nil {
		r.settings.Store(s)
	}
	return err
}

// Start declares a map, its listener and two routes.
func (r *Reverser) Start(ctx context.Context, host plugin.Host) error {
	r.host = host
	if err := r.apply(ctx, r.settings.Load()); err != nil {
		return err
	}
	r.holds = grid.NewMap[string, Hold](host.Grid(), "holds")
	return errors.Join(
		r.holds.OnExpired("release", r.release),
		host.Route(plugin.Route{Pattern: "PUT /holds/{id}", Summary: "Record a hold", Input: &plugin.Input{Body: true}, Handler: r.record}),
		host.Route(plugin.Route{Pattern: "POST /holds/{id}/confirm", Summary: "Confirm a hold", Input: &plugin.Input{}, Handler: r.confirm}),
	)
}

// Stop has nothing to end: the node stops handlers and routes.
func (*Reverser) Stop(context.Context) error { return nil }

func (r *Reverser) record(w http.ResponseWriter, request *http.Request) {
	var hold Hold
	err := plugin.ReadJSON(request, &hold)
	if err == nil {
		err = r.holds.Put(request.Context(), request.PathValue("id"), hold, grid.IfAbsent())
	}
	if err != nil {
		plugin.WriteError(w, err) // 429 over the limit, 412 for a known ID
		return
	}
	plugin.WriteJSON(w, http.StatusCreated, hold)
}

func (r *Reverser) confirm(w http.ResponseWriter, request *http.Request) {
	// The key makes a repeated confirm get the first answer.
	removed, err := r.holds.Remove(request.Context(), request.PathValue("id"), grid.IdempotencyKey("confirm"))
	if err == nil && !removed {
		err = &plugin.Problem{Status: http.StatusConflict, Code: "too_late", Message: "the hold is unknown, or has been released"}
	}
	if err != nil {
		plugin.WriteError(w, err)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}

// release is repeated until it returns nil, so the bank must tolerate hearing it twice.
func (r *Reverser) release(ctx context.Context, event grid.Event[string, Hold]) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodDelete, r.settings.Load().Bank+"/holds/"+url.PathEscape(event.Key), nil)
	if err != nil {
		return grid.GiveUp(err)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("the bank answered %s", response.Status)
	}
	return nil
}
