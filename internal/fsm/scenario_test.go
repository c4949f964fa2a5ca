package fsm

import (
	"bytes"
	"cmp"
	"flag"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/fsm/table"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

var update = flag.Bool("update", false, "rewrite the expected output in testdata")

// Each file in testdata is a script. A line is a step, and the indented lines under it are what the
// step must print. Every script runs as it is, with the state going through a snapshot after each step, and
// with its maps going to the disk after each step, which must make no difference.
//
//	define YAML | plugin MAP | format N | hold | resume | full on|far|off | at DURATION | expire | next | show MAP | outbox SUBSCRIPTION
//	ack SUBSCRIPTION POSITION KIND
//	OP [; OP]...   where OP is: get|check|put|remove|ttl|add|enqueue TARGET KEY [VALUE] [name=value]...
func TestScenarios(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.txt")
	if len(paths) == 0 {
		t.Fatal("no scenarios")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			script, err := os.ReadFile(path)
			must.OK(t, err)
			if *update {
				script = []byte(newRig(t).play(string(script)))
				must.OK(t, os.WriteFile(path, script, 0o600))
			}
			restore, toDisk := (*rig).restore, func(r *rig) { freeze(t, r.state) }
			for name, between := range map[string][]func(*rig){"plain": nil, "snapshots": {restore}, "disk": {toDisk}, "disk and snapshots": {restore, toDisk, restore}} {
				r := newRig(t)
				if strings.HasPrefix(name, "disk") {
					r.state.UseDisk(new(fakeDisk))
				}
				if got := r.play(string(script), between...); got != string(script) {
					t.Fatalf("%s: the script printed:\n%s", name, got)
				}
			}
		})
	}
}

type fataler interface {
	Helper()
	Fatal(...any)
}

const epoch = int64(1_000_000 * time.Second)

// A rig feeds a state as a leader would, always through the log's encoding.
type rig struct {
	t       fataler
	state   *State
	catalog *catalog.Catalog
	now     time.Duration
	memory  command.Memory
}

func newRig(t fataler) *rig { return &rig{t: t, state: New(0), catalog: catalog.New(1)} }

func (r *rig) apply(c command.Command) command.Result {
	batch, err := command.DecodeBatch((&command.Batch{Now: epoch + int64(r.now), Memory: r.memory, Commands: []command.Command{c}}).Encode())
	must.OK(r.t, err)
	results, err := r.state.Apply(&batch)
	must.OK(r.t, err)
	return results[0]
}

func (r *rig) define(yaml string) {
	definitions, err := config.ParseDefinitions("script", []byte(yaml))
	must.OK(r.t, err)
	must.OK(r.t, r.catalog.Apply(definitions))
	r.publishCatalog()
}

func (r *rig) publishCatalog() {
	r.catalog.Version++
	published := must.Get(catalog.Decode(0, r.catalog.Encode()))
	for name, m := range published.Maps {
		if r.state.disk != nil && !m.SingleSlot && len(m.Limits) == 0 {
			m.Storage = "disk"
			published.Maps[name] = m
		}
	}
	r.apply(command.Command{Kind: command.Define, Number: r.catalog.Version, Data: published.Encode()})
}

func (r *rig) encode() []byte {
	var data bytes.Buffer
	must.OK(r.t, r.state.Snapshot().Encode(&data))
	return data.Bytes()
}

func (r *rig) restore() {
	data := r.encode()
	head, _ := store(r.t, r.state)
	r.state = head.load(r.t, 0, r.state.disk)
	if !bytes.Equal(data, r.encode()) {
		r.t.Fatal("a restored state gives another snapshot")
	}
}

func (r *rig) play(script string, between ...func(*rig)) string {
	var out strings.Builder
	for line := range strings.Lines(script) {
		if strings.HasPrefix(line, "  ") {
			continue
		}
		out.WriteString(line)
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		for _, printed := range r.step(line) {
			out.WriteString("  " + printed + "\n")
		}
		for _, do := range between {
			do(r)
		}
	}
	return out.String()
}

func (r *rig) step(line string) (printed []string) {
	switch verb, rest, _ := strings.Cut(line, " "); verb {
	case "define":
		r.define(rest)
	case "plugin":
		must.OK(r.t, r.catalog.DeclareMap("plugin", rest, config.Map{}))
		r.publishCatalog()
	case "hold", "resume":
		r.catalog.Held = verb == "hold"
		r.publishCatalog()
	case "full":
		r.memory = map[string]command.Memory{"on": command.Exceeded, "far": command.FarExceeded}[rest]
	case "format":
		r.catalog.Format, _ = strconv.Atoi(rest)
		r.publishCatalog()
	case "at":
		r.now = r.duration(rest)
	case "expire":
		r.apply(command.Command{Kind: command.Expire, Number: 1000})
	case "next":
		for _, m := range r.state.ordered {
			m.thawDue(math.MaxInt64 - 1) // of the disk only a bound is known
		}
		return []string{cmp.Or(strings.TrimPrefix(until(r.state.NextDeadline()), " until "), "never")}
	case "show":
		r.state.Table(rest).Scan(func(entry *table.Entry) bool {
			printed = append(printed, fmt.Sprintf("%s=%s v%d%s", entry.Key(), entry.Value(), entry.Version, until(entry.Deadline)))
			return true
		})
	case "outbox":
		for _, dead := range []bool{false, true} {
			for item := range r.state.outbox.Items(rest, dead) {
				line := fmt.Sprintf("%s %s=%s attempts=%d dead=%v %s", item.Type, item.Entry.Key(), item.Entry.Value(), item.Attempts, dead, item.Event().OldTag)
				printed = append(printed, strings.TrimSpace(line))
			}
		}
	case "ack":
		r.ack(strings.Fields(rest))
	default:
		return r.write(line)
	}
	return printed
}

func (r *rig) ack(words []string) {
	kind := map[string]command.AckKind{"done": command.Done, "failed": command.Failed, "dead-letter": command.DeadLetter, "revive": command.Revive}[words[2]]
	ack := command.Ack{Subscription: words[0], Kind: kind}
	position, _ := strconv.Atoi(words[1])
	for item := range r.state.outbox.Items(words[0], kind == command.Revive) {
		if position--; position == 0 {
			ack.ID = item.ID
		}
	}
	r.apply(command.Command{Kind: command.Acknowledge, Acks: []command.Ack{ack}})
}

func (r *rig) write(line string) (printed []string) {
	var request command.Request
	for text := range strings.SplitSeq(line, " ; ") {
		request.Ops = append(request.Ops, r.op(strings.Fields(text), &request))
	}
	result := r.apply(command.Command{Kind: command.Write, Request: request})
	for i := range result {
		op := &result[i]
		switch err := api.OpError(&request.Ops[i], op); {
		case err != nil:
			return []string{"refused: " + err.Error()}
		case request.Ops[i].Kind == command.Enqueue:
			printed = append(printed, "queued")
		default:
			printed = append(printed, strings.TrimSpace(fmt.Sprintf("existed=%v v%d%s %s", op.Existed, op.Version, until(op.Deadline), op.Value)))
		}
	}
	return printed
}

func (r *rig) op(words []string, request *command.Request) command.Op {
	kind, known := map[string]command.OpKind{
		"get": command.Get, "check": command.Check, "put": command.Put, "remove": command.Remove,
		"ttl": command.SetTTL, "add": command.Increment, "enqueue": command.Enqueue,
	}[words[0]]
	if !known {
		r.t.Fatal("unknown step", words)
	}
	op := command.Op{Kind: kind, Target: words[1], Key: words[2]}
	for _, word := range words[3:] {
		switch name, value, _ := strings.Cut(word, "="); {
		case word == "ttl=keep":
			op.TTLMode = command.TTLKeep
		case word == "ttl=none":
			op.TTLMode = command.TTLNone
		case name == "ttl":
			op.TTLMode, op.TTL = command.TTLAfter, int64(r.duration(value))
		case word == "pins":
			op.Tag = api.PinSuffix
		case name == "tag":
			op.Tag = value
		case name == "idle":
			op.MaxIdle = r.duration(value)
		case name == "if":
			op.If = map[string]command.Condition{"absent": command.IfAbsent, "present": command.IfPresent}[value]
		case name == "version":
			op.If = command.IfVersion
			op.Version, _ = strconv.ParseUint(value, 10, 64)
		case name == "id":
			copy(request.ID[:], value)
		case name == "key":
			copy(request.Key[:], value)
		case name == "age":
			request.Age = r.duration(value)
		case kind == command.Increment:
			op.Delta, _ = strconv.ParseInt(word, 10, 64)
		default:
			op.Value = []byte(word)
		}
	}
	return op
}

func (r *rig) duration(text string) time.Duration {
	d, err := time.ParseDuration(text)
	must.OK(r.t, err)
	return d
}

func until(deadline int64) string {
	if deadline == 0 {
		return ""
	}
	return " until " + time.Duration(deadline-epoch).String()
}
