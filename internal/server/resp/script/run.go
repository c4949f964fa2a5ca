// Package script owns the Lua of the Redis port: a sandbox with bounds on time and memory, and the
// conversions between Lua's values and replies. It knows nothing of the grid.
package script

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	lua "github.com/yuin/gopher-lua"
)

const (
	maxMemory    = 64 << 20 // all that a run allocates, whether or not it is still in use
	maxReply     = 16 << 20
	maxCalls     = 256    // in one another
	maxProtected = 16     // pcalls in one another
	maxStack     = 16_384 // values
	// brief is how long a script runs before it needs one of the few places for long ones.
	brief     = 10 * time.Millisecond
	roomStep  = 256 << 10
	firstRoom = 48 << 10 // the interpreter's own
)

// The errors of a script that passed a bound.
var (
	ErrTime   = errors.New("the script ran past its time limit")
	ErrMemory = errors.New("the script allocated more than its limit of 64 MiB")
	ErrReply  = errors.New("the script's reply is larger than 16 MiB, or nested deeper than 64")
)

// A Call is what one run of a script is given.
type Call struct {
	Keys, Args []string
	RESP3      bool // of the reply
	// Limit bounds the time of the run, without that in Do and Room.
	Limit time.Duration
	// Long has a place for each long script that may compute at once. They must leave processors for the shards.
	Long chan struct{}
	// Do runs a command and returns its encoded reply. An error ends the run.
	Do func(args []string, resp3 bool) ([]byte, error)
	// Room takes memory from the caller's budget. An error ends the run.
	Room func(bytes int) error
	Log  func(level slog.Level, message string)
}

// A run is one execution, in an interpreter of its own, so that nothing is left for the next.
//
// It is also the interpreter's context, whose Done is called before each instruction. Once fatal is
// set no instruction runs, so no pcall can go on after it.
type run struct {
	context.Context
	Call
	state  *lua.LState   // the stack in use
	stacks []*lua.LState // of pcalls, by their depth
	depth  int
	fatal  error

	ticks int
	began time.Time // moved on by each wait
	long  bool      // it holds a place in Long

	allocated, room int
	tables          map[*lua.LTable]shape
	resp3           bool // of the replies that the script gets
}

// Run returns the encoded reply of a script, which may be an error that the script raised. If Run
// itself fails, the script was cut short, and what it has done must be dropped.
func (p *Program) Run(ctx context.Context, call Call) ([]byte, error) {
	if err := call.Room(firstRoom); err != nil {
		return nil, err
	}
	state := lua.NewState(lua.Options{SkipOpenLibs: true, CallStackSize: maxCalls, RegistrySize: 256, RegistryGrowStep: 2048, RegistryMaxSize: maxStack})
	defer state.Close()
	r := &run{Context: ctx, Call: call, state: state, began: time.Now(), room: firstRoom, tables: map[*lua.LTable]shape{}}
	defer r.leaveLong()
	state.SetContext(r)

	var reply []byte
	pass := (*lua.LState).GetTop
	state.Push(state.NewFunction(func(*lua.LState) int {
		r.openLibraries()
		state.Push(state.NewFunctionFromProto(p.proto))
		for _, hook := range []lua.LGFunction{r.concat, r.set, r.key, r.made, r.spread, coercing(pass, 1), pass} {
			state.Push(state.NewFunction(hook))
		}
		state.Call(7, 1)
		state.Call(0, 1)
		reply = r.encode(nil, state.Get(-1), 0)
		return 0
	}))
	if raised := raisedIn(state.PCall(0, 0, nil)); raised != nil {
		reply = encodeRaised(raised)
	}
	return reply, r.fatal
}

func raisedIn(err error) lua.LValue {
	if failure, ok := errors.AsType[*lua.ApiError](err); ok {
		return failure.Object
	}
	return nil
}

var closed = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

func (r *run) Done() <-chan struct{} {
	if r.step(); r.fatal != nil {
		return closed
	}
	return nil
}

func (r *run) Err() error { return r.fatal }

func (r *run) step() {
	if r.ticks++; r.ticks%32 == 0 && r.fatal == nil {
		r.fatal = r.checkTime()
	}
}

// tick is a step of a loop in Go.
func (r *run) tick() {
	r.step()
	r.must(r.fatal)
}

func (r *run) checkTime() error {
	spent := time.Since(r.began)
	switch {
	case spent > r.Limit:
		return fmt.Errorf("%w of %v", ErrTime, r.Limit)
	case spent < brief || r.long:
		return r.Context.Err()
	}
	// A short script that the machine has held up is not a long one.
	if r.ticks < 1024 && r.allocated < roomStep {
		return nil
	}
	select {
	case r.Long <- struct{}{}:
		r.long = true
		return nil
	case <-time.After(r.Limit - spent):
		return fmt.Errorf("%w of %v, behind other long scripts", ErrTime, r.Limit)
	}
}

func (r *run) leaveLong() {
	if r.long {
		r.long = false
		<-r.Long
	}
}

// wait stops the clock for something that may block.
func (r *run) wait(do func() error) {
	r.must(r.fatal)
	r.leaveLong()
	from := time.Now()
	err := do()
	r.began = r.began.Add(time.Since(from))
	r.must(err)
}

// must ends the run on an error.
func (r *run) must(err error) {
	if err != nil {
		r.fatal = err
		r.state.RaiseError("stopped")
	}
}
