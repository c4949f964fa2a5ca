package bucket

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
)

// A condition is If-None-Match on one kind of request. Many servers pass over a header that they do not know,
// and two primaries could then both believe that the archive is theirs.
type condition struct {
	request  string
	verified atomic.Bool
	turn     *semaphore.Weighted // the first writes come together, and a server makes writers of one name wait
}

func newCondition(request string) *condition {
	return &condition{request: request, turn: semaphore.NewWeighted(1)}
}

// verify refuses a server that lets write succeed twice. Only a pass is remembered, so that mending the server
// takes no restart.
func (c *condition) verify(ctx context.Context, write func() error) error {
	if c.verified.Load() {
		return nil
	}
	if err := c.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.turn.Release(1)
	for writes := 0; !c.verified.Load(); writes++ {
		if writes == 2 {
			return fmt.Errorf("the server ignores If-None-Match on %s, so one writer could replace another's objects; use a server or release with conditional writes", c.request)
		}
		if err := write(); errors.Is(err, ErrExists) {
			c.verified.Store(true)
		} else if err != nil {
			return err
		}
	}
	return nil
}
