package resp

import "strings"

// dispatch runs a command, queues it or refuses it, as the state of the session allows.
func (s *session) dispatch(args []string) {
	name := strings.ToLower(args[0])
	definition, known := commands[name]
	var err error
	switch {
	case (name == "post" || name == "host:") && s.view == nil: // a web page is making a browser send its commands to this port
		s.ended = true
		err = replyError("ERR this port speaks the Redis protocol, not HTTP")
	case s.caller == nil && definition.kind != handshake:
		err = replyError("NOAUTH Authentication required.")
	case !known:
		err = errorf("ERR unknown command '%.64s'; paygrid has the commands for strings, expiry, transactions and scripts, and COMMAND LIST names them", args[0])
	case len(args)-1 < definition.least || len(args)-1 > definition.most:
		err = wrongArity(name)
	case s.multi.open && (name == "multi" || name == "watch"): // these alone leave the transaction as it is
		s.refuse(errorf("ERR %s inside MULTI is not allowed", strings.ToUpper(name)))
		return
	case s.multi.open && name != "exec" && name != "discard" && name != "quit":
		if err = notInTransaction(name, definition); err == nil {
			s.runPipeline()
			err = s.enqueue(args)
		}
	default:
		if s.scripting.active {
			err = s.notInScript(name, definition)
		} else if s.subscriber != nil {
			err = s.notWhileSubscribed(name)
		}
		if err != nil {
			break
		}
		if definition.kind != pipelined {
			s.runPipeline()
		}
		err = definition.run(s, args[1:])
	}
	if err != nil {
		s.multi.refused = s.multi.open
		s.refuse(err)
	}
}

func notInTransaction(name string, definition definition) error {
	switch name {
	case "scan", "keys", "dbsize", "grid.count", "grid.query":
		return errAllSlots
	case "ping", "echo", "time", "select", "info", "unwatch", "eval", "evalsha", "eval_ro", "evalsha_ro":
		return nil
	}
	if definition.kind == pipelined || definition.writes {
		return nil
	}
	return errorf("ERR '%s' is not allowed in a transaction or a script", name)
}

func (s *session) notInScript(name string, definition definition) error {
	switch {
	case strings.HasPrefix(name, "eval") || name == "unwatch":
		return replyError("ERR This Redis command is not allowed from script")
	case definition.writes && s.scripting.readOnly:
		return replyError("ERR Write commands are not allowed from read-only scripts.")
	}
	return notInTransaction(name, definition)
}

func (s *session) notWhileSubscribed(name string) error {
	switch {
	case strings.HasSuffix(name, "subscribe") || name == "ping" || name == "quit":
		return nil
	case !s.out.resp3:
		return errorf("ERR Can't execute '%s': only (P)SUBSCRIBE / (P)UNSUBSCRIBE / PING / QUIT are allowed in this context", name)
	case name == "auth" || name == "hello":
		return errorf("ERR Can't execute '%s' while subscribed", name)
	}
	return nil
}
