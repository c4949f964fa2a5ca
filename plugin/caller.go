package plugin

import (
	"context"
	"slices"
)

// A Caller is the token behind a request. The zero Caller stands for the node itself, for
// whoever calls a Public route, and for everybody in a cluster without tokens.
type Caller struct {
	Name string
	// A tenant's token is bound to some calling systems, some merchants, or both. All of its requests
	// share these lists, so do not change them.
	Systems, Merchants []string
}

type callerKey struct{}

// WithCaller returns a context as the node gives it to a Route's handler, for that handler's tests.
func WithCaller(ctx context.Context, caller Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

// CallerOf returns the caller of the request that a context belongs to.
func CallerOf(ctx context.Context) Caller {
	caller, _ := ctx.Value(callerKey{}).(Caller)
	return caller
}

// Owns reports whether the caller may see and move what belongs to a system and a merchant.
func (c Caller) Owns(system, merchant string) bool {
	return (len(c.Systems) == 0 || slices.Contains(c.Systems, system)) && (len(c.Merchants) == 0 || slices.Contains(c.Merchants, merchant))
}
