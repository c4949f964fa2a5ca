package resp

import (
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/auth"
)

// redisVersion is the release whose replies these match. Clients choose their commands by it.
const redisVersion = "7.0.0"

func (s *session) authenticate(secret string) error {
	caller, err := s.Guard.Authenticate(secret)
	if err != nil {
		s.Audit.Refused(s.attempt("", "login"), err)
		return replyError("WRONGPASS invalid username-password pair or user is disabled.")
	}
	if err := s.seat.Take(caller); err != nil {
		s.ended = s.caller == nil
		return errorf("ERR max number of clients reached: %v", err)
	}
	s.caller, s.backend = caller, auth.Audited(caller.Restrict(s.Backend), s.Audit, s.attempt(caller.Name, "request"))
	return nil
}

func (s *session) attempt(token, action string) api.AuditRecord {
	return api.AuditRecord{Token: token, Address: s.conn.RemoteAddr().String(), Action: action, Target: "cluster", Details: map[string]string{"port": "redis"}}
}

// forbidden records a refusal that no backend has seen.
func (s *session) forbidden(target string, refusal error) error {
	record := s.attempt(s.caller.Name, "request")
	record.Target = target
	s.Audit.Refused(record, refusal)
	return refusal
}

// auth ignores the user name, since the secret alone identifies a token.
func (s *session) auth(args []string) error {
	err := s.authenticate(args[len(args)-1])
	if err == nil {
		s.out.status("OK")
	}
	return err
}

func (s *session) hello(args []string) error {
	if len(args) > 0 && args[0] != "2" && args[0] != "3" {
		return replyError("NOPROTO unsupported protocol version")
	}
	for rest := args[min(1, len(args)):]; len(rest) > 0; {
		switch option := strings.ToUpper(rest[0]); {
		case option == "AUTH" && len(rest) > 2:
			if err := s.authenticate(rest[2]); err != nil {
				return err
			}
			rest = rest[3:]
		case option == "SETNAME" && len(rest) > 1:
			if err := s.setName(rest[1]); err != nil {
				return err
			}
			rest = rest[2:]
		default:
			return errSyntax
		}
	}
	if s.caller == nil {
		return replyError("NOAUTH HELLO must be called with the client already authenticated, or as HELLO 3 AUTH default <token>")
	}
	if len(args) > 0 {
		s.out.resp3 = args[0] == "3"
	}
	s.out.pairs(7)
	for _, text := range []string{"server", "paygrid", "version", redisVersion, "proto"} {
		s.out.text(text)
	}
	if s.out.resp3 {
		s.out.integer(3)
	} else {
		s.out.integer(2)
	}
	s.out.text("id")
	s.out.integer(s.id)
	for _, text := range []string{"mode", "standalone", "role", "master", "modules"} {
		s.out.text(text)
	}
	s.out.array(0)
	return nil
}

// setName bounds the name, which stays as long as the connection does.
func (s *session) setName(name string) error {
	if len(name) > api.MaxKey {
		return replyError("ERR name: longer than the limit of 1 KiB")
	}
	s.name = name
	return nil
}

func (s *session) quit([]string) error {
	s.out.status("OK")
	s.ended = true
	return nil
}

func (s *session) ping(args []string) error {
	switch {
	case s.subscriber != nil && !s.out.resp3:
		s.out.texts([]string{"pong", strings.Join(args, "")})
	case len(args) == 0:
		s.out.status("PONG")
	default:
		s.out.text(args[0])
	}
	return nil
}

func (s *session) selectDatabase(args []string) error {
	if args[0] != "0" {
		return replyError("ERR DB index is out of range; paygrid has database 0 only, and a key's prefix names its map")
	}
	s.out.status("OK")
	return nil
}

func unknownSubcommand(name, known string) error {
	return errorf("ERR unknown subcommand '%.32s', or wrong arguments; paygrid has %s", name, known)
}

func (s *session) client(args []string) error {
	switch name := strings.ToUpper(args[0]); {
	case name == "ID" && len(args) == 1:
		s.out.integer(s.id)
	case name == "GETNAME" && len(args) == 1:
		s.out.value([]byte(s.name), s.name != "")
	case name == "SETNAME" && len(args) == 2:
		if err := s.setName(args[1]); err != nil {
			return err
		}
		s.out.status("OK")
	case name == "SETINFO" && len(args) == 3 && (strings.EqualFold(args[1], "LIB-NAME") || strings.EqualFold(args[1], "LIB-VER")):
		s.out.status("OK")
	default:
		return unknownSubcommand(args[0], "CLIENT ID, GETNAME, SETNAME and SETINFO LIB-NAME|LIB-VER")
	}
	return nil
}

// command refuses DOCS, upon which redis-cli uses the help that it has built in.
func (s *session) command(args []string) error {
	switch {
	case len(args) == 0:
		s.out.array(0)
	case len(args) == 1 && strings.EqualFold(args[0], "COUNT"):
		s.out.integer(int64(len(commands)))
	case len(args) == 1 && strings.EqualFold(args[0], "LIST"):
		s.out.texts(slices.Sorted(maps.Keys(commands)))
	default:
		return unknownSubcommand(args[0], "COMMAND COUNT and LIST")
	}
	return nil
}

// config gives the settings that tools ask about, as a Redis with the same durability would have them.
func (s *session) config(args []string) error {
	if len(args) == 3 && strings.EqualFold(args[0], "SET") && strings.EqualFold(args[1], eventsSetting) {
		return s.setFlags(args[2])
	}
	if !strings.EqualFold(args[0], "GET") {
		return unknownSubcommand(args[0], "CONFIG GET, and SET of "+eventsSetting+"; paygrid config apply changes definitions")
	}
	settings := [][2]string{{"appendfsync", "always"}, {"appendonly", "yes"}, {"databases", "1"}, {"save", ""}, {eventsSetting}}
	settings = slices.DeleteFunc(settings, func(setting [2]string) bool {
		return !slices.ContainsFunc(args[1:], func(pattern string) bool {
			matches, _ := path.Match(strings.ToLower(pattern), setting[0]) // as in Redis, a broken pattern matches nothing
			return matches
		})
	})
	if last := len(settings) - 1; last >= 0 && settings[last][0] == eventsSetting {
		flags, err := s.readFlags(s.ctx)
		if err != nil {
			return err
		}
		settings[last][1] = strings.Replace(flags, allClasses, "A", 1)
	}
	s.out.pairs(len(settings))
	for _, setting := range settings {
		s.out.text(setting[0])
		s.out.text(setting[1])
	}
	return nil
}

var infoSections = [][2]string{
	{"Server", "server_name:paygrid\r\nredis_version:" + redisVersion + "\r\nredis_mode:standalone"},
	{"Persistence", "loading:0"}, {"Replication", "role:master"}, {"Cluster", "cluster_enabled:0"},
}

// info gives the sections that are asked for. As in Redis, one that does not exist is empty.
func (s *session) info(names []string) error {
	asked := func(section string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, section) })
	}
	all := len(names) == 0 || slices.ContainsFunc([]string{"all", "default", "everything"}, asked)
	var sections []string
	for _, section := range infoSections {
		if all || asked(section[0]) {
			sections = append(sections, "# "+section[0]+"\r\n"+section[1]+"\r\n")
		}
	}
	s.out.text(strings.Join(sections, "\r\n"))
	return nil
}

func (s *session) time([]string) error {
	now := s.Now()
	s.out.texts([]string{strconv.FormatInt(now.Unix(), 10), strconv.Itoa(now.Nanosecond() / 1000)})
	return nil
}
