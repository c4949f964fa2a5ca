package auth

import "context"

// Pace counts work that reaches no backend as one call, and waits for its turn.
func (c *Caller) Pace(ctx context.Context) error { return c.pace(ctx, 1) }
