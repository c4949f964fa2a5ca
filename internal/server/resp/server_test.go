package resp_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/redcon"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/auth"
	"github.com/paygrid/paygrid/internal/server/resp"
)

// A rawClient shows replies as they come, types included.
type rawClient struct {
	t *testing.T
	net.Conn
	input *bufio.Reader
}

func dial(t *testing.T, address string) *rawClient {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	return &rawClient{t, conn, bufio.NewReader(conn)}
}

// send writes commands as one pipeline. A tab in an argument stands for a space.
func (c *rawClient) send(commands ...string) {
	var request []byte
	for _, text := range commands {
		args := strings.Split(text, " ")
		for i := range args {
			args[i] = strings.ReplaceAll(args[i], "\t", " ")
		}
		request = redcon.AppendAny(request, args)
	}
	c.sendRaw(string(request))
}

// lua returns the command that runs a script.
func lua(source, keysAndArgs string) string {
	return "EVAL " + strings.ReplaceAll(source, " ", "\t") + " " + keysAndArgs
}

func (c *rawClient) sendRaw(text string) {
	c.t.Helper()
	if _, err := io.WriteString(c, text); err != nil {
		c.t.Fatal(err)
	}
}

// reply reads one reply onto one line. It is "closed" at the end of the connection.
func (c *rawClient) reply() string {
	c.t.Helper()
	line, err := c.input.ReadString('\n')
	if timeout, ok := err.(net.Error); ok && timeout.Timeout() { //nolint:errorlint // straight from the socket
		c.t.Fatal(err)
	} else if err != nil {
		return "closed"
	}
	line = strings.TrimSuffix(line, "\r\n")
	n, _ := strconv.Atoi(line[1:])
	switch {
	case line[0] == '$' && n >= 0:
		bulk := make([]byte, n+2)
		_, _ = io.ReadFull(c.input, bulk) // a short one fails the comparison
		return "$" + string(bulk[:n])
	case strings.Contains("*%>~", line[:1]):
		for range n * (1 + strings.Count(line, "%")) {
			line += " " + c.reply()
		}
	}
	return line
}

// expect sends "command -> start of its reply" lines as one pipeline.
func (c *rawClient) expect(exchanges ...string) {
	c.t.Helper()
	var commands, wants []string
	for _, exchange := range exchanges {
		text, want, _ := strings.Cut(exchange, " -> ")
		commands, wants = append(commands, text), append(wants, want)
	}
	c.send(commands...)
	for i, want := range wants {
		if got := c.reply(); !strings.HasPrefix(got, want) {
			c.t.Errorf("%.80s: got %.200s, want %s", commands[i], got, want)
		}
	}
}

// serveAlone starts a port with no grid behind it, for what does not depend on one.
func serveAlone(t *testing.T, options resp.Options) (*resp.Server, string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	if options.Guard == nil {
		options.Guard = auth.NewGuard(nil, nil)
	}
	options.Declared, options.Logger = func(string) bool { return false }, slog.New(slog.NewTextHandler(t.Output(), nil))
	server := resp.Serve(listener, options)
	t.Cleanup(func() { _ = server.Close() })
	return server, listener.Addr().String()
}

func TestABrokenRequestGetsItsCauseAndEndsTheConnection(t *testing.T) {
	_, address := serveAlone(t, resp.Options{})
	for request, want := range map[string]string{
		"*x\r\n":                          "invalid multibulk length",
		"*9223372036854775807\r\n":        "limit is 100,000",
		"*1\r\n$9223372036854775807\r\n":  "limit of 16 MiB",
		"*1\r\n$-5\r\n":                   "invalid bulk length",
		"*1\r\n$1\r\nPING\r\n":            "invalid bulk length",
		"ECHO 'a\r\n":                     "unbalanced quotes",
		strings.Repeat("x", 100_000):      "too big inline request",
		"POST / HTTP/1.1\r\n\r\nPING\r\n": "not HTTP",
	} {
		c := dial(t, address)
		c.sendRaw("\r\nECHO \"a b\"\n" + request)
		_ = c.Conn.(*net.TCPConn).CloseWrite()
		if got := []string{c.reply(), c.reply(), c.reply()}; got[0] != "$a b" || !strings.Contains(got[1], want) || got[2] != "closed" {
			t.Errorf("%.30q: got %q, want %s", request, got, want)
		}
	}
}

func TestALongLineIsRefusedBeforeItEnds(t *testing.T) {
	_, address := serveAlone(t, resp.Options{SlowTimeout: time.Hour})
	c := dial(t, address)
	if c.sendRaw(strings.Repeat("x", 20_000)); !strings.Contains(c.reply(), "too big inline request; the limit is 8 KiB") {
		t.Error("it got another reply")
	}
}

func TestNoArgumentIsIgnored(t *testing.T) {
	_, address := serveAlone(t, resp.Options{})
	dial(t, address).expect(
		"CLIENT ID x -> -ERR", "CLIENT GETNAME x -> -ERR", "CLIENT SETINFO colour red -> -ERR", "CLIENT SETINFO lib-name go -> +OK",
		"CLIENT SETNAME "+strings.Repeat("x", 1025)+" -> -ERR name", "HELLO 2 SETNAME "+strings.Repeat("x", 1025)+" -> -ERR name",
		"COMMAND COUNT x -> -ERR", "COMMAND LIST FILTERBY PATTERN g* -> -ERR",
		"INFO -> $# Server", "INFO Cluster -> $# Cluster", "CONFIG GET append* -> *4 $appendfsync $always $appendonly",
		"GRID.QUERY m a=1 LIMIT 1 limit 2 -> -ERR syntax error; LIMIT is given twice",
	)
}

func TestIdleSlowAndAnonymousClientsAreClosed(t *testing.T) {
	const soon = 50 * time.Millisecond
	guard := auth.NewGuard([]config.Token{{Name: "a", Secret: "secret", Role: "read"}}, nil)
	for name, c := range map[string]struct {
		options resp.Options
		request string
	}{
		"idle":           {resp.Options{IdleTimeout: soon}, ""},
		"half a request": {resp.Options{SlowTimeout: soon}, "*2\r\n$3\r\nGET"},
		"never AUTH":     {resp.Options{SlowTimeout: soon, Guard: guard}, ""},
	} {
		_, address := serveAlone(t, c.options)
		client := dial(t, address)
		if client.sendRaw(c.request); client.reply() != "closed" {
			t.Errorf("%s: still open", name)
		}
	}
}

func TestAClientThatNeverReadsIsClosed(t *testing.T) {
	_, address := serveAlone(t, resp.Options{SlowTimeout: 200 * time.Millisecond})
	c, request := dial(t, address), redcon.AppendAny(nil, []string{"ECHO", strings.Repeat("x", 1<<20)})
	for range 200 {
		if _, err := c.Write(request); err != nil {
			if strings.Contains(err.Error(), "timeout") {
				t.Fatal(err)
			}
			return
		}
	}
	t.Error("200 MiB of replies were kept for it")
}

func TestAClientMayWriteALongPipelineBeforeItReads(t *testing.T) {
	_, address := serveAlone(t, resp.Options{})
	c, text := dial(t, address), strings.Repeat("x", 1000)
	c.sendRaw(strings.Repeat("ECHO "+text+"\r\n", 14_000))
	for i := range 14_000 {
		if c.reply() != "$"+text {
			t.Fatalf("reply %d differs", i)
		}
	}
}

// scripted stands for a grid, to give the outcomes that a real one gives only by chance.
type scripted struct {
	api.Backend
	write func(command.Request) (command.Result, error)
}

func (s scripted) Write(_ context.Context, request command.Request) (command.Result, error) {
	return s.write(request)
}

func TestAnErrorSaysWhetherTheWriteWasApplied(t *testing.T) {
	_, address := serveAlone(t, resp.Options{Backend: scripted{write: func(request command.Request) (command.Result, error) {
		results, partial := make(command.Result, len(request.Ops)), &api.PartialError{Err: api.ErrUnavailable}
		for i, op := range request.Ops {
			switch op.Key {
			case "lost":
				return nil, api.ErrUnknown
			case "down":
				partial.Ops = append(partial.Ops, i)
			case "full":
				results[i] = command.OpResult{Status: command.Full, Refusal: &command.Refusal{}}
			}
		}
		return results, partial
	}}})
	c := dial(t, address)
	c.expect("SET up 1 -> +OK", "SET down 1 -> -UNAVAILABLE", "SET full 1 -> -FULL", "DEL down down -> -UNAVAILABLE",
		"DEL up down -> -UNKNOWN applied to only 1 of 2 keys", "MSET up 1 full 1 -> -UNKNOWN")
	c.expect("SET lost 1 -> -UNKNOWN")
}

func TestPipelinedWritesShareARequest(t *testing.T) {
	sizes := make(chan int, 100)
	_, address := serveAlone(t, resp.Options{Backend: scripted{write: func(request command.Request) (command.Result, error) {
		sizes <- len(request.Ops)
		return make(command.Result, len(request.Ops)), nil
	}}})
	var exchanges []string
	for i := range 100 {
		exchanges = append(exchanges, fmt.Sprintf("SET k%d v -> +OK", i))
	}
	if dial(t, address).expect(exchanges...); len(sizes) > 10 {
		t.Errorf("%d requests", len(sizes))
	}
}

func TestCloseAnswersTheCommandInFlight(t *testing.T) {
	begun, proceed := make(chan struct{}), make(chan struct{})
	server, address := serveAlone(t, resp.Options{Backend: scripted{write: func(command.Request) (command.Result, error) {
		close(begun)
		<-proceed
		return make(command.Result, 1), nil
	}}})
	busy, idle, closed := dial(t, address), dial(t, address), make(chan error)
	idle.expect("PING -> +PONG")
	busy.send("SET k v")
	<-begun
	go func() { closed <- server.Close() }()
	if idle.reply() != "closed" {
		t.Error("the idle connection stayed open")
	}
	close(proceed)
	if got := busy.reply() + " " + busy.reply(); got != "+OK closed" || <-closed != nil {
		t.Errorf("got %s", got)
	}
}
