package group

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"github.com/hashicorp/go-hclog"
)

// raftLogger passes raft's log to slog. Raft warns at every election and calls every message to a
// dead peer an error, several times a second for each group, so all of that is debug output here.
type raftLogger struct {
	hclog.Logger // discards, for the methods that raft has no use for
	logger       *slog.Logger
}

func newRaftLogger(logger *slog.Logger) hclog.Logger {
	return raftLogger{hclog.NewNullLogger(), logger.With("library", "raft")}
}

func (l raftLogger) With(args ...any) hclog.Logger {
	return raftLogger{l.Logger, l.logger.With(args...)}
}

func (l raftLogger) Debug(message string, args ...any) { l.log(slog.LevelDebug, message, args) }
func (l raftLogger) Info(message string, args ...any)  { l.log(slog.LevelDebug, message, args) }
func (l raftLogger) Warn(message string, args ...any)  { l.log(slog.LevelDebug, message, args) }

func (l raftLogger) Error(message string, args ...any) {
	switch message {
	case "failed to appendEntries to", "failed to heartbeat to", "failed to make requestVote RPC",
		"failed to pipeline appendEntries", "peer has newer term, stopping replication",
		"failed to get log",          // a follower needs a snapshot
		"failed to install snapshot": // said again by its caller
		l.log(slog.LevelDebug, message, args)
	default:
		l.log(slog.LevelWarn, message, args)
	}
}

func (l raftLogger) log(level slog.Level, message string, args []any) {
	ctx := context.Background()
	if !l.logger.Enabled(ctx, level) {
		return
	}
	args = slices.Clone(args)
	for i, arg := range args {
		switch arg := arg.(type) {
		case hclog.Format:
			args[i] = fmt.Sprintf(fmt.Sprint(arg[0]), arg[1:]...)
		case fmt.Stringer:
			args[i] = arg.String()
		}
	}
	l.logger.Log(ctx, level, message, args...)
}
