//go:build linux

package e2e

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/paygrid/paygrid/client"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/server/hazelcast/protocol"
	"github.com/paygrid/paygrid/internal/server/hazelcast/serial"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

// redisAt returns a function that sends a command, and returns the first line of its reply.
func redisAt(t *testing.T, address string, settings *tls.Config) func(args ...string) string {
	conn := dial(t, address)
	if settings != nil {
		conn = tls.Client(conn, settings)
	}
	must.OK(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	replies := bufio.NewReader(conn)
	return func(args ...string) string {
		t.Helper()
		request := fmt.Sprintf("*%d\r\n", len(args))
		for _, arg := range args {
			request += fmt.Sprintf("$%d\r\n%s\r\n", len(arg), arg)
		}
		_, err := conn.Write([]byte(request))
		reply, readErr := replies.ReadString('\n')
		must.OK(t, err, readErr)
		return reply
	}
}

// hazelcastAt signs on, and returns nil if that is refused. Otherwise it returns a function that
// reads or removes a key, and reports whether that was done.
func hazelcastAt(t *testing.T, address string, settings *tls.Config, secret string) func(action, mapName string) bool {
	conn := dial(t, address)
	if settings != nil {
		conn = tls.Client(conn, settings)
	}
	must.OK(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	replies := bufio.NewReader(conn)
	exchange := func(request []byte) *protocol.Message {
		_, err := conn.Write(request)
		reply, readErr := protocol.Read(replies, 1<<20)
		must.OK(t, err, readErr)
		reply.Byte() // the count of backups
		return reply
	}
	const signOn, get, remove = 0x000100, 0x010200, 0x010300
	hello := protocol.Request(signOn, 1, 0).UUID(protocol.UUID{High: rand.Uint64(), Low: 1}).Byte(1).Text("dev").Bytes(nil).Text(secret)
	if exchange(append([]byte(protocol.Preamble), hello.Finish()...)).Byte() != 0 {
		return nil
	}
	return func(action, mapName string) bool {
		kind := map[string]protocol.Type{"read:": get, "write:": remove}[action]
		return exchange(protocol.Request(kind, 2, 0).Long(1).Text(mapName).Bytes(serial.String("absent")).Finish()).Type != protocol.Failure
	}
}

func (s *secured) testRoles(t *testing.T) {
	n := s.nodes[0]
	for name, may := range map[string]string{
		"admin":    "read:orders write:orders read:pending write:pending pay status administer",
		"app":      "read:orders write:orders read:pending write:pending pay status",
		"monitor":  "read:orders read:pending status",
		"orders":   "read:orders write:orders",
		"checkout": "pay",
		"wrong":    "",
		"none":     "",
	} {
		secret, refusal, kind := s.secrets[name], 403, error(api.ErrForbidden)
		if may == "" {
			refusal, kind = 401, api.ErrUnauthenticated
		}
		check := func(way, action string, done, refused bool, answer any) {
			t.Helper()
			if allowed := strings.Contains(may, action); allowed && !done || !allowed && !refused {
				t.Errorf("token %s, %s by %s: %v", name, action, way, answer)
			}
		}

		web := caller{url: n.url, client: n.client, token: secret}
		web.want(t, 200, "GET /healthz", "")
		for _, step := range [][3]string{
			{"read:orders", "GET /v1/maps/orders/count"}, {"write:orders", "PUT /v1/maps/orders/entries/k", "1"},
			{"read:pending", "GET /v1/maps/pending/count"}, {"write:pending", "PUT /v1/maps/pending/entries/k", "1"},
			{"pay", "POST /v1/card/payments", payment(name, 1)}, {"status", "GET /v1/cluster"}, {"status", "GET /metrics"},
			{"administer", "POST /v1/cluster/resume"}, {"administer", "POST /v1/cluster/backup"}, {"administer", "GET /v1/config"},
		} {
			status, answer := web.try(step[1], step[2])
			check(step[1], step[0], status/100 == 2, status == refusal, fmt.Sprintf("%d %.200s", status, answer))
		}

		redis := redisAt(t, n.respAddr, s.tls)
		if secret != "" {
			redis("AUTH", secret)
		}
		hazelcast := hazelcastAt(t, n.hazelcastAddr, s.tls, secret)
		if (hazelcast == nil) != (may == "") {
			t.Errorf("token %s signed on to the Hazelcast port: %v", name, hazelcast != nil)
		}
		for _, mapName := range []string{"orders", "pending"} {
			for action, command := range map[string][]string{"read:": {"EXISTS", mapName + ":k"}, "write:": {"SET", mapName + ":k", "1"}} {
				reply := redis(command...)
				check("Redis", action+mapName, reply[0] != '-', strings.HasPrefix(reply, "-NOPERM") || strings.HasPrefix(reply, "-NOAUTH"), reply)
				done := hazelcast != nil && hazelcast(action, mapName)
				check("Hazelcast", action+mapName, done, !done, done)
			}
		}

		remote, err := client.Connect(t.Context(), client.Options{Servers: []string{n.url}, Token: secret, TLS: s.tls})
		if may == "" && errors.Is(err, kind) {
			continue
		}
		must.OK(t, err)
		for _, mapName := range []string{"orders", "pending"} {
			m := grid.NewMap[string, int](remote.Grid(), mapName)
			_, _, err := m.Get(t.Context(), "k")
			check("the Go client", "read:"+mapName, err == nil, errors.Is(err, kind), err)
			err = m.Put(t.Context(), "k", 1)
			check("the Go client", "write:"+mapName, err == nil, errors.Is(err, kind), err)
		}
		remote.Close()
	}
	n.want(t, 403, "DELETE /v1/maps/cardpay.pending.main/entries/app", "") // not even an admin
}
