package api

import (
	"context"
	"encoding/json"
)

// Ask gets a path of one of this node's plugins, as the caller who wants a Diagnosis. It fails with ErrNotFound if
// no plugin serves the path, and with ErrForbidden if the caller may not have it.
type Ask func(ctx context.Context, path string) (json.RawMessage, error)

// A Diagnosis is the result of checking the cluster's health.
type Diagnosis struct {
	Findings []Finding `json:"findings"`
	// Summaries are the answers that the check of money went by, by plugin. One that could not be read is nil.
	Summaries map[string]json.RawMessage `json:"-"`
}

// A Finding is one thing that a check saw.
type Finding struct {
	Check  string `json:"check"`
	Level  Level  `json:"level"`
	Detail string `json:"detail"`
	Advice string `json:"advice,omitempty"`
	// Subscription is the listener or queue that it is about, if one.
	Subscription string `json:"lane,omitempty"`
	Money        Stake  `json:"money,omitempty"`
	// OfMarks is set on one node's report of old marks, which the check of money gives once, and with the amounts.
	OfMarks bool `json:"-"`
}

// A Stake is what a Finding means for reversals. It is empty if the finding holds none up.
type Stake string

// The stakes.
const (
	MoneyAtRisk  Stake = "at_risk"
	MoneyUnknown Stake = "unknown"
)

// Level says how much a Finding matters.
type Level string

// The levels.
const (
	Fine    Level = "ok"
	Warning Level = "warning"
	Problem Level = "problem" // needs an operator now
)
