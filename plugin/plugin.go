// Package plugin owns what a plugin implements and what it is given. A plugin is Go code that runs
// inside every node: pass it to cmd.Main, node.Start or gridtest.
package plugin

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
)

// A Plugin is started once the node has joined its cluster, in the order given, and stopped in
// reverse after running requests and handlers have finished. Each node needs a value of its own.
type Plugin interface {
	// Name is the plugin's key under plugins: in grid.yaml.
	Name() string
	// Start declares what the plugin needs. ctx ends when Start returns. While it runs, calls to
	// the Host wait for a quorum. If it fails, it cleans up after itself and the node stops.
	Start(ctx context.Context, host Host) error
	Stop(ctx context.Context) error
}

// A Configurer is a Plugin that reads its section before the node joins, so that a fault in it stops
// the start at once and `paygrid config check` finds it. Configure has no other effects.
type Configurer interface {
	Configure(section config.Section) error
}

// A Commander is a Plugin that adds to the command line.
type Commander interface {
	// Commands is called on a plugin that is not started.
	Commands(cli CLI)
}

// A Multitenant is a Plugin with routes for Tenants. A tenant's token can name no other in its plugins.
type Multitenant interface {
	// SharedQueues names the queues that the plugin does not own, and yet fills with the data of all
	// tenants, so that no tenant's token may name them. It is called after Configure.
	SharedQueues() []string
}

// A Host is the node, as one plugin sees it. Methods may be added.
type Host interface {
	// Grid returns the grid, with the right to write this plugin's maps and queues.
	Grid() *grid.Grid
	// Config returns the plugin's section as of the node's start. A Reloader is given the later ones.
	Config() config.Section
	Logger() *slog.Logger
	Metrics() prometheus.Registerer
	// Now reads this node's wall clock, which gridtest can move.
	Now() time.Time
	Self() Member
	Members() []Member
	// Format returns the cluster format, which rises once every member runs a release that reads
	// the next one. Until then, store and send only what the older release understands.
	Format() int
	// LowestVersion returns the lowest version of this plugin among the members, and is cheap enough for
	// each request. Write a new field only while it is that field's version or more. A dead member
	// counts, and one without the plugin counts as 0, as all do before cluster format 2. It can fall.
	LowestVersion() int
	// Rewound returns when a restore or a recovery last took the cluster back to an older state, or
	// the zero time. What was begun before then may have gone further than the grid knows.
	Rewound() time.Time
	// Standby reports whether the cluster follows another's archive. Writes then fail with grid.ErrStandby, no
	// handler is called, and the plugin must start all the same and send nothing to the outside. BecameStandby
	// and Promoted tell of a change, after which all that the plugin has read from the grid may be out of date.
	Standby() bool
	// Loopback reports whether all of this node's ports are bound to loopback.
	Loopback() bool

	// DeclareMap makes the map this plugin's: others can read it, but not write it. Declaring the
	// same again changes nothing, so what an operator has set since stays. What a newer version of
	// the plugin declared stays too, for as long as a member is newer than this node.
	DeclareMap(ctx context.Context, name string, definition config.Map) error
	// DeclareQueue does the same for a queue.
	DeclareQueue(ctx context.Context, name string, definition config.Queue) error
	// DeclaredMaps returns the sorted names of this plugin's maps, whichever node declared them, and when.
	DeclaredMaps() []string
	// Backlog counts what a queue, or a listener named as "map/listener", has yet to finish in the whole
	// cluster, and its dead letters. One that does not exist has none.
	Backlog(ctx context.Context, name string) (waiting, dead int, err error)
	// Unhandle ends this node's serving of a queue or a listener, named likewise, and of a loader that has
	// that listener as its writer. Calls that have begun finish, and other work waits for a handler.
	Unhandle(name string)

	// Route serves an HTTP route. Call it from Start.
	Route(route Route) error
	// ReadyWhen makes /readyz fail while check does. Call it from Start.
	ReadyWhen(check func(ctx context.Context) error)
	// Answer serves Call for this plugin on this node. Call it from Start.
	Answer(name string, answer func(ctx context.Context, request []byte) ([]byte, error))
	// Call asks the same plugin on the member with this ID, once. Nothing of it is stored. It fails
	// with grid.ErrUnavailable if the request surely did not arrive, and grid.ErrUnknown if it may have.
	Call(ctx context.Context, memberID, name string, request []byte) ([]byte, error)
	// Notify calls hear with each later event, in order, on a goroutine of its own.
	Notify(hear func(Event))
}

// A Route is one HTTP route of a plugin.
type Route struct {
	// Pattern is as for http.ServeMux, with a method: "POST /v1/card/payments/{id}/confirm".
	Pattern string
	Summary string // for the OpenAPI document
	// Admin routes need a token with that role. Of the others, GET needs read and the rest write.
	Admin bool
	// Public routes need no token of the grid's: the plugin checks its callers itself.
	Public bool
	// Tenants says that the handler shows and changes only what its Caller Owns. Any other route
	// refuses a token that is bound to systems or merchants.
	Tenants bool
	// Action, such as "card.refund", gives each request a record in the audit trail, which is durable before
	// the handler runs. An Admin route other than a GET has one even without it, named after its path. See Audit.
	Action string
	// Streamed bodies are not limited as a whole, so the plugin limits each part.
	Streamed bool
	// Input, unless nil, states all that the route takes, and the node refuses anything else.
	Input   *Input
	Handler http.HandlerFunc
}

// Input is what a Route takes beside its path.
type Input struct {
	// Params are the query parameters, each of which may be given once. One that ends in * stands
	// for all that start as it does.
	Params []string
	// Headers are the request headers that the handler acts on. A condition such as If-Match is
	// refused unless it is among them.
	Headers []string
	// Body says that the handler reads a body. Otherwise only none, or {}, is let through.
	Body bool
}

// A Member is a node of the cluster.
type Member struct {
	ID    string // stays the same for as long as the node keeps its data folder
	Name  string
	Zone  string
	State string // alive, suspect, dead or draining
}

// EventType says what happened to this node or to the cluster's membership.
type EventType string

// The types of Event.
const (
	Started       EventType = "started"  // every plugin of this node has started
	Stopping      EventType = "stopping" // this node begins to stop; the grid still works
	MemberJoined  EventType = "member_joined"
	MemberDown    EventType = "member_down"
	MemberUp      EventType = "member_up"
	MemberLeft    EventType = "member_left"
	BecameStandby EventType = "became_standby" // the cluster now follows another's archive
	Promoted      EventType = "promoted"       // it no longer does, takes writes, and is in the hold
)

// An Event is a step in this node's life, or a change of membership as this node sees it.
type Event struct {
	Type   EventType
	Member Member
}

// A CLI is the paygrid command, as a plugin sees it. Methods may be added.
type CLI interface {
	// Add adds a command at the top, as in `paygrid payment`.
	Add(command *cobra.Command)
	// AddSimulator adds a command under `paygrid simulate`.
	AddSimulator(command *cobra.Command)
	// Call sends a request to the node that --server names, with the operator's token. body, unless
	// nil, is sent as JSON, and the answer is decoded into answer, unless nil. A refusal is a *Problem.
	Call(ctx context.Context, method, path string, body, answer any) error
	// Upload is Call for a POST of a file of any size, or of standard input for "-".
	Upload(ctx context.Context, path, file string, answer any) error
	// Print writes value as JSON under --output json, and otherwise the table, whose first row is
	// its header.
	Print(value any, table [][]string) error
}
