package resp

import (
	"math"
	"strings"
	"time"

	"github.com/paygrid/paygrid/internal/fsm/command"
)

type commandKind uint8

const (
	alone     commandKind = iota // runs once all before it are done, and writes its own reply
	pipelined                    // queues its work with session.read or session.write
	handshake                    // like alone, and allowed before AUTH
)

type definition struct {
	kind        commandKind
	writes      bool
	least, most int // arguments after the name
	run         func(s *session, args []string) error
}

const many = math.MaxInt

// commands is filled once, in init, because COMMAND refers back to it.
var commands map[string]definition

func init() { //nolint:gochecknoinits // see commands
	read := func(least, most int, run func(*session, []string) error) definition {
		return definition{pipelined, false, least, most, run}
	}
	write := func(least, most int, run func(*session, []string) error) definition {
		return definition{pipelined, true, least, most, run}
	}
	commands = map[string]definition{
		"get":      read(1, 1, (*session).get),
		"mget":     read(1, many, (*session).mget),
		"strlen":   read(1, 1, (*session).strlen),
		"getrange": read(3, 3, (*session).getRange),
		"exists":   read(1, many, (*session).exists),
		"type":     read(1, 1, (*session).typeOf),

		"set":    write(2, many, (*session).set),
		"setnx":  write(2, 2, (*session).setIfAbsent),
		"setex":  write(3, 3, setWith("EX")),
		"psetex": write(3, 3, setWith("PX")),
		"getset": write(2, 2, (*session).getSet),
		"getdel": write(1, 1, (*session).getDelete),
		"getex":  write(1, many, (*session).getExpire),
		"mset":   write(2, many, (*session).mset),
		"del":    write(1, many, (*session).delete),
		"unlink": write(1, many, (*session).delete),
		"incr":   write(1, 1, increment(1)),
		"decr":   write(1, 1, increment(-1)),
		"incrby": write(2, 2, increment(1)),
		"decrby": write(2, 2, increment(-1)),
		"msetnx": {alone, true, 2, many, (*session).msetIfAbsent},
		"append": {alone, true, 2, 2, (*session).append},

		"expire":      write(2, many, expire("EX")),
		"pexpire":     write(2, many, expire("PX")),
		"expireat":    write(2, many, expire("EXAT")),
		"pexpireat":   write(2, many, expire("PXAT")),
		"persist":     {alone, true, 1, 1, (*session).persist},
		"ttl":         read(1, 1, timeToLive(time.Second, false)),
		"pttl":        read(1, 1, timeToLive(time.Millisecond, false)),
		"expiretime":  read(1, 1, timeToLive(time.Second, true)),
		"pexpiretime": read(1, 1, timeToLive(time.Millisecond, true)),

		"scan":       {alone, false, 1, many, (*session).scan},
		"keys":       {alone, false, 1, 1, (*session).keys},
		"dbsize":     {alone, false, 0, 0, (*session).size},
		"grid.count": {alone, false, 1, many, (*session).gridCount},
		"grid.query": {alone, false, 1, many, (*session).gridQuery},

		"auth":    {handshake, false, 1, 2, (*session).auth},
		"hello":   {handshake, false, 0, many, (*session).hello},
		"quit":    {handshake, false, 0, many, (*session).quit},
		"ping":    {alone, false, 0, 1, (*session).ping},
		"echo":    {alone, false, 1, 1, (*session).ping},
		"select":  {alone, false, 1, 1, (*session).selectDatabase},
		"client":  {alone, false, 1, many, (*session).client},
		"command": {alone, false, 0, many, (*session).command},
		"config":  {alone, false, 2, many, (*session).config},
		"info":    {alone, false, 0, many, (*session).info},
		"time":    {alone, false, 0, 0, (*session).time},

		"multi":   {alone, false, 0, 0, (*session).begin},
		"exec":    {alone, false, 0, 0, (*session).exec},
		"discard": {alone, false, 0, 0, (*session).discard},
		"watch":   {alone, false, 1, many, (*session).watch},
		"unwatch": {alone, false, 0, 0, (*session).unwatch},

		"eval":       {alone, false, 2, many, eval(false, false)},
		"evalsha":    {alone, false, 2, many, eval(true, false)},
		"eval_ro":    {alone, false, 2, many, eval(false, true)},
		"evalsha_ro": {alone, false, 2, many, eval(true, true)},
		"script":     {alone, false, 1, many, (*session).script},

		"subscribe":    {alone, false, 1, many, subscribe("subscribe", false)},
		"psubscribe":   {alone, false, 1, many, subscribe("psubscribe", true)},
		"unsubscribe":  {alone, false, 0, many, unsubscribe("unsubscribe", false)},
		"punsubscribe": {alone, false, 0, many, unsubscribe("punsubscribe", true)},
	}
}

// defaultMap holds every key whose prefix names no declared map.
const defaultMap = "default"

// A location is where a Redis key lives in the grid.
type location struct{ mapName, key string }

func (s *session) locate(key string) location {
	if prefix, rest, ok := strings.Cut(key, ":"); ok && s.Declared(prefix) {
		return location{prefix, rest}
	}
	return location{defaultMap, key}
}

func (s *session) op(kind command.OpKind, key string) command.Op {
	at := s.locate(key)
	return command.Op{Kind: kind, Target: at.mapName, Key: at.key}
}
