package resp

import (
	"context"
	"net"
	"sync/atomic"
	"time"

	"github.com/paygrid/paygrid/internal/transport/inflight"
)

// A sender writes a connection's replies on a goroutine of its own. Many clients write a whole
// pipeline before they read, and would wait for ever on a server that stopped reading to write.
type sender struct {
	queue   chan []byte
	unsent  atomic.Int64
	account *inflight.Account
	alive   context.Context // until writing has failed or finished
}

func startSender(conn net.Conn, account *inflight.Account, timeout time.Duration) *sender {
	alive, end := context.WithCancel(context.Background())
	s := &sender{queue: make(chan []byte, 512), account: account, alive: alive}
	go func() {
		defer end()
		for replies := range s.queue {
			_ = conn.SetWriteDeadline(time.Now().Add(timeout)) // if this fails, so does the write
			if _, err := account.Send(conn, replies); err != nil {
				_ = conn.Close()
				return
			}
			s.unsent.Add(-int64(len(replies)))
		}
	}()
	return s
}

// send takes over the replies. It is false once the client is gone.
func (s *sender) send(replies []byte) bool {
	s.account.Queue(len(replies))
	s.unsent.Add(int64(len(replies)))
	select {
	case s.queue <- replies:
		return true
	case <-s.alive.Done():
		return false
	}
}

// stop waits until all is written, or given up.
func (s *sender) stop() {
	close(s.queue)
	<-s.alive.Done()
}
